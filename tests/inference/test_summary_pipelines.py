"""A Pipeline's table is its last step's, with the names that its transformers give."""

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

from fastreg import LinearRegression, summary

RNG = np.random.default_rng(0)
FRAME, Y = pd.DataFrame({"home": RNG.choice(["let", "own", "rent"], 60)}), RNG.normal(size=60)


@pytest.mark.parametrize(
    ("last", "terms"),
    [
        (LinearRegression(), ["home_own", "home_rent"]),
        (make_pipeline(LinearRegression()), ["home_own", "home_rent"]),
        (make_pipeline("passthrough", LinearRegression()), ["home_own", "home_rent"]),
        (make_pipeline(FunctionTransformer(), LinearRegression()), ["x0", "x1"]),
    ],
)
def test_a_pipeline_takes_the_raw_frame(last, terms):
    pipeline = make_pipeline(OneHotEncoder(drop="first"), last).fit(FRAME, Y)
    encoded = pipeline[0].transform(FRAME)
    table, expected = (
        summary(pipeline, FRAME, Y),
        summary(LinearRegression().fit(encoded, Y), encoded, Y),
    )
    assert table.terms == ["intercept", *terms]
    np.testing.assert_array_equal(table.std_err, expected.std_err)


def test_a_pipeline_that_only_passes_its_input_through():
    X = pd.get_dummies(FRAME, drop_first=True)
    table = summary(make_pipeline("passthrough", LinearRegression()).fit(X, Y), X, Y)
    assert table.terms == ["intercept", "home_own", "home_rent"]
