"""A small frame with factors, its one-hot matrix, and the forms in which users hold it."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

CITIES, SIZES = ["Lima", "Oslo", "Pune", "Rome"], ["small", "medium", "large", "huge"]
LISTED = ["city", "month"]
NAMES = [
    *(f"city[{each}]" for each in [*CITIES, "<NA>"]),
    "age",
    *(f"size[{each}]" for each in SIZES),
    *(f"month[{each}]" for each in (1, 2, 10)),
    "income",
]


def frame(n_rows=2400, seed=0):
    """Text with gaps, a categorical whose last level has no rows, and integers."""
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "city": rng.choice(np.array([*CITIES, None]), n_rows),
            "age": rng.normal(40, 10, n_rows),
            "size": pd.Categorical(rng.choice(SIZES[:3], n_rows), SIZES),
            "month": rng.choice([1, 2, 10], n_rows),
            "income": rng.integers(0, 9, n_rows),
        }
    )


def one_hot(X):
    cities = [*((X.city == each).fillna(False) for each in CITIES), X.city.isna()]
    sizes, months = [X["size"] == each for each in SIZES], [X.month == k for k in (1, 2, 10)]
    columns = np.array([*cities, X.age, *sizes, *months, X.income], float)
    return pd.DataFrame(columns.T, columns=NAMES)


def problem(n_classes=0, n_rows=2400, seed=0):
    """Real targets if there are no classes. With fewer rows, a fit would make X dense."""
    X, rng = frame(n_rows, seed), np.random.default_rng(seed + 1)
    Z = one_hot(X).to_numpy()
    scores = (Z - Z.mean(0)) / np.maximum(Z.std(0), 1) @ rng.normal(size=(14, n_classes or 1)) / 2
    noisy = scores + rng.gumbel(size=scores.shape)
    return X, noisy.argmax(axis=1) if n_classes else noisy[:, 0]


def reversed_categories(X):
    def recoded(column):
        return pd.Categorical(column, sorted(set(column.dropna()), reverse=True))

    return X.assign(**{name: recoded(X[name].astype(object)) for name in ("city", "size", "month")})


def in_chunks(X):
    """Each chunk has a dictionary of its own."""
    parts = [reversed_categories(X.iloc[start : start + 3]) for start in (0, 3) if start < len(X)]
    parts += [reversed_categories(X.iloc[6:])] * (len(X) > 6)
    schema = pa.Table.from_pandas(reversed_categories(frame()), preserve_index=False).schema
    return pa.concat_tables(pa.Table.from_pandas(each, schema) for each in parts)


# These keep the declared order of the sizes.
FIT_FORMS = {
    "pandas": lambda X: X,
    "objects": lambda X: X.astype({"city": object, "month": object}),
    "nullable": lambda X: X.astype({"city": "string[python]", "month": "Int16", "age": "Float64"}),
    "floats": lambda X: X.astype({"month": "float32"}),
    "categoricals": lambda X: X.astype({"city": "category", "month": "category"}),
    "arrow": lambda X: pa.Table.from_pandas(X, preserve_index=False),
    "batch": lambda X: pa.RecordBatch.from_pandas(X, preserve_index=False),
    "arrow-backed": lambda X: FIT_FORMS["arrow"](X).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": lambda X: pl.from_pandas(X.astype({"size": object})).cast({"size": pl.Enum(SIZES)}),
    "polars categorical": lambda X: FIT_FORMS["polars"](X).cast({"city": pl.Categorical}),
}
FORMS = FIT_FORMS | {
    "reversed": reversed_categories,
    "text": lambda X: X.astype({"size": str}),
    "chunks": in_chunks,
    "polars enum": lambda X: FIT_FORMS["polars"](X).cast({"city": pl.Enum(["?", *CITIES[::-1]])}),
}
