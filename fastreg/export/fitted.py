"""What every export asks of a model."""

from typing import Any

from sklearn.utils.validation import check_is_fitted

# A missing value that was turned into text, by NumPy, by pandas or by ONNX Runtime.
MISSING_TEXTS = "<NA>", "nan", "None", "NaT"
PREDICTIONS = "predict", "predict_proba", "decision_function"


def check_exportable(model: Any) -> None:
    check_is_fitted(model, "coef_")
    if getattr(model, "requires_offset_", False):
        raise ValueError(
            f"This {type(model).__name__} was fitted with an offset, which an exported model "
            "could not take, so its predictions would be wrong. Serve the fastreg model itself, "
            "or compute the scores as X @ coef_.T + intercept_ + offset"
        )
    for name in PREDICTIONS:
        owner = next((each for each in type(model).__mro__ if name in vars(each)), None)
        if owner and owner.__module__.partition(".")[0] != "fastreg":
            raise ValueError(
                f"{owner.__name__} overrides {name}, which an exported model would not follow"
            )


def is_multi_label(model: Any) -> bool:
    return bool(getattr(model, "_indicator", None))


def levels_error(label: Any, reason: str) -> ValueError:
    return ValueError(f"The factor {label!r} cannot be exported: {reason}")
