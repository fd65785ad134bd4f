"""Reads a logistic model's penalty, which scikit-learn spells in several ways.

Version 1.9 has `C`, `l1_ratio` and `penalty`. Version 1.10 drops `penalty`, and adds `alpha = 1/C`.
"""

from typing import Any

import numpy as np

from ..inputs.messages import warn

UNSET = "deprecated"  # scikit-learn's default for `penalty`, whose None means no penalty
L1_RATIO_OF = {"l1": 1.0, "l2": 0.0, None: 0.0}


def strength_of(model: Any) -> float:
    """1 / C."""
    if model.alpha != 1 and model.C != 1:
        raise ValueError(
            "You must set either 'alpha' or 'C', which is 1 / alpha, but not both; "
            f"got alpha={model.alpha} and C={model.C}"
        )
    return 0.0 if model.penalty is None else float(model.alpha) / float(model.C)


def strength_setting(model: Any) -> str:
    """Such as "C=0.5", in the user's spelling."""
    return f"C={model.C}" if model.alpha == 1 else f"alpha={model.alpha}"


def l1_ratio_of(penalty: str | None, given: Any) -> Any:
    """`given` is `l1_ratio`, or a search's `l1_ratios`. As in scikit-learn, `penalty` wins."""
    if given is None and penalty == "elasticnet":
        raise ValueError("l1_ratio must be specified when penalty is elasticnet.")
    return L1_RATIO_OF.get(penalty, 0.0 if given is None else given)


def warn_of_ignored(model: Any, ratio_name: str) -> None:
    """Of what `penalty` overrules. An error would stop the grid searches that cross all three."""
    if model.penalty not in L1_RATIO_OF:
        return
    given = getattr(model, ratio_name)
    if model.penalty is None and (model.C != 1 or model.alpha != 1):
        warn(f"Setting penalty=None will ignore {strength_setting(model)}.")
    if given is not None and not np.isin(given, (0, L1_RATIO_OF[model.penalty])).all():
        warn(
            f"{ratio_name} parameter is only used when penalty is 'elasticnet', "
            f"so penalty={model.penalty!r} will ignore {ratio_name}={given}."
        )
