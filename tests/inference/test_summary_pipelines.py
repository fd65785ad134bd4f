"""A Pipeline's table is its last step's, with the names that its transformers give."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, TargetEncoder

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


@pytest.mark.parametrize(
    "encoder",
    [
        TargetEncoder(),
        make_column_transformer((make_pipeline(TargetEncoder()), ["home"])),
    ],
)
def test_a_target_encoder_is_blamed_and_not_the_data(encoder):
    pipeline = make_pipeline(encoder, LinearRegression()).fit(FRAME, Y)
    with pytest.raises(ValueError, match="TargetEncoder's fit_transform") as caught:
        summary(pipeline, FRAME, Y)
    assert "not fitted on this data" not in str(caught.value)
    Z = pipeline[:-1].fit_transform(FRAME, Y)
    assert summary(pipeline[-1].fit(Z, Y), Z, Y).rank == 2


def test_any_other_step_may_differ_from_its_fit_transform():
    rng = np.random.default_rng(1)
    jitter = FunctionTransformer(lambda X: X + rng.normal(size=X.shape))
    pipeline = make_pipeline(jitter, LinearRegression()).fit(Y[:, None], Y)
    with pytest.raises(ValueError, match="transform differs from its fit_transform"):
        summary(pipeline, Y[:, None], Y)


@pytest.mark.parametrize("name", ["y", "sample_weight", "offset", "groups"])
@pytest.mark.parametrize("is_pipeline", [False, True])
def test_an_index_in_another_order_is_refused(name, is_pipeline):
    data = pd.DataFrame({"y": Y, "sample_weight": 1, "offset": Y**2, "groups": np.arange(60) % 9})
    X, model = pd.get_dummies(FRAME, drop_first=True), LinearRegression()
    if is_pipeline:
        X, model = FRAME, make_pipeline(OneHotEncoder(drop="first"), model)
    given = dict(data.items()) | {name: data[name][::-1]}
    with pytest.raises(ValueError, match=f"indexes of X and {name} hold the same labels"):
        summary(model.fit(X, Y), X, cov_type="cluster", **given)
