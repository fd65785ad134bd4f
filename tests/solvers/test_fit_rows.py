"""Weights, offsets, several targets, and samples that are too few, missing or too large."""

import numpy as np
import pytest
from fit_problems import (
    N_CLASSES,
    assert_same,
    assert_same_fit,
    bits,
    each_classifier,
    each_dtype,
    each_kind,
    each_layout,
    make_model,
    outputs,
    plain_problem,
)

import fastreg
from tests.oracle import assert_optimal, true_gap

each_penalty = pytest.mark.parametrize("l2", [0, 1])


@each_kind
@each_layout
@each_penalty
def test_rows_of_no_weight_may_hold_anything_finite(kind, layout, l2):
    X, y = plain_problem(kind)
    kept = np.arange(len(y)) % 7 > 0
    X[~kept] = 1e200
    if kind == "squared":
        y[~kept] = -1e200
    model = make_model(kind, l2).fit(layout(X), y, sample_weight=kept)
    assert_same_fit(model, make_model(kind, l2).fit(X[kept], y[kept]))


@each_kind
@pytest.mark.parametrize("shape", [(100_000, 5), (400, 2000)], ids=["tall", "wide"])
def test_nearly_all_rows_have_no_weight(kind, shape):
    X, y = plain_problem(kind, *shape)
    kept = np.arange(len(y)) >= len(y) - 80
    X[~kept] = 1e200
    model = make_model(kind, 1).fit(X, y, sample_weight=kept)
    assert_optimal(model, X[kept], y[kept])


@each_penalty
@pytest.mark.parametrize("dropped", [0, 1, 2])
def test_class_of_no_weight(l2, dropped):
    X, y = plain_problem("softmax")
    kept = y != dropped
    model = make_model("softmax", l2).fit(X, y, sample_weight=kept)
    expected = make_model("softmax", l2).fit(X[kept], y[kept])
    assert model.classes_.tolist() == [0, 1, 2]
    assert_same(model.predict_proba(X), np.insert(expected.predict_proba(X), dropped, 0, axis=1))


@each_kind
def test_no_weight_at_all(kind):
    X, y = plain_problem(kind)
    with pytest.raises(ValueError, match="weight"):
        make_model(kind).fit(X, y, sample_weight=np.zeros(len(y)))


@each_layout
@each_penalty
@pytest.mark.parametrize(
    ("kind", "parameters"),
    [(kind, {}) for kind in N_CLASSES] + [("softmax", {"class_weight": "balanced"})],
)
def test_integer_weights_are_repeated_rows(kind, parameters, layout, l2):
    X, y = plain_problem(kind)
    counts = np.random.default_rng(1).integers(3, size=len(y)) + 2 * (y > 0)
    model = make_model(kind, l2, **parameters).fit(layout(X), y, sample_weight=counts)
    expected = make_model(kind, l2, **parameters).fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert_same_fit(model, expected)


@each_kind
@each_dtype
@pytest.mark.parametrize("scale", [1e-100, 1e100])
def test_only_the_ratio_of_weights_to_penalty_matters(kind, dtype, scale):
    X, y = plain_problem(kind)
    X, weight = X.astype(dtype), scale * np.linspace(0.1, 3, len(y))
    model = make_model(kind, 10 * scale).fit(X, y, sample_weight=weight)
    assert_optimal(model, X, y, sample_weight=weight)


@each_kind
def test_a_few_rows_outweigh_a_tall_table(kind):
    X, y = plain_problem(kind, 60_000, 10)
    weight = np.where(np.arange(len(y)) % 9973 == 5, 1e7, 1.0)
    model = make_model(kind, 1).fit(X, y, sample_weight=weight)
    assert_optimal(model, X, y, sample_weight=weight)


@each_kind
@each_layout
@pytest.mark.parametrize("shift", [0, 50, -1000])
def test_offset_that_the_model_can_absorb(kind, layout, shift):
    X, y = plain_problem(kind)
    slopes = np.array([-3, 1, 2]) if kind == "softmax" else 3
    offset = np.multiply.outer(X[:, 0] + shift, slopes)
    model = make_model(kind).fit(layout(X), y, offset=offset)
    assert_same(outputs(model, X, offset=offset), outputs(make_model(kind).fit(X, y), X))


@each_classifier
@pytest.mark.parametrize("size", [50, 800, 1e4])
def test_extreme_offsets_on_a_few_rows(kind, size):
    X, y = plain_problem(kind)
    offset = np.zeros((len(y), 3) if kind == "softmax" else len(y))
    offset.flat[:20] = size * np.resize([1, -1], 20)
    assert_optimal(make_model(kind).fit(X, y, offset=offset), X, y, offset=offset)


@each_layout
@each_penalty
@pytest.mark.parametrize("shape", [(1000, 3), (30, 2000)], ids=["tall", "wide"])
def test_several_targets_are_separate_fits(layout, l2, shape):
    Z, y = plain_problem("squared", *shape)
    X, Y = layout(Z + 5), np.column_stack([1e8 * y, 1e-8 * Z[:, 0] ** 2, y**3 + 1e4, 0 * y])
    weight, offset = np.linspace(0.1, 3, len(y)), Y[::-1] / 2
    model = make_model("squared", l2).fit(X, Y, sample_weight=weight, offset=offset)
    fitted = model.predict(X, offset=offset)
    for index, target in enumerate((Y - offset).T[:3]):
        single = make_model("squared", l2)
        single.coef_, single.intercept_ = model.coef_[index], model.intercept_[index]
        assert true_gap(single, X, target, weight) <= 1e-8
        assert_same(fitted[:, index], X @ single.coef_ + single.intercept_ + offset[:, index])
    assert not model.coef_[3].any()


@each_layout
@each_dtype
@pytest.mark.parametrize(("unit", "mean"), [(1, 1.7e9), (1e-100, 0), (1e100, 0)])
def test_units_and_mean_of_the_target(layout, dtype, unit, mean):
    X, y = plain_problem("squared")
    X, y = layout(X.astype(dtype)), unit * y + mean
    assert_optimal(fastreg.LinearRegression().fit(X, y), X, y)


@each_layout
@each_penalty
@pytest.mark.parametrize("n_samples", [1, 1000])
def test_constant_target(layout, l2, n_samples):
    X = plain_problem("squared")[0][:n_samples]
    model = make_model("squared", l2).fit(layout(X), np.full(n_samples, 0.1))
    np.testing.assert_allclose(model.coef_, 0, atol=1e-15)
    assert model.intercept_ == pytest.approx(0.1, rel=1e-14)


@each_layout
def test_one_sample_and_no_intercept(layout):
    model = fastreg.LinearRegression(fit_intercept=False).fit(layout([[3.0, 4.0]]), [50])
    assert_same(model.coef_, [6, 8])


@pytest.mark.parametrize("n_samples", [1, 10])
def test_one_class(n_samples):
    with pytest.raises(ValueError, match="class"):
        fastreg.LogisticRegression().fit(np.eye(n_samples), np.ones(n_samples))


@each_layout
@pytest.mark.parametrize("n_classes", [2, 5])
def test_one_sample_of_each_class(layout, n_classes):
    X, y = layout(np.eye(n_classes)), np.arange(n_classes)
    assert_optimal(fastreg.LogisticRegression().fit(X, y), X, y)


@each_kind
@each_layout
@pytest.mark.parametrize("shape", [(100, 3), (60_000, 3), (30, 2000)])
@pytest.mark.parametrize(("value", "name"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_missing_value_is_located_and_spoils_nothing(kind, layout, shape, value, name):
    X, y = plain_problem(kind, *shape)
    model = make_model(kind, 1).fit(X[:20], y[:20])
    before, row = bits(model), len(y) - 3
    X[row, 1] = value
    given = layout(X.copy())
    with pytest.raises(ValueError, match=f"X contains {name} at row {row}, column 1"):
        model.fit(given, y)
    assert bits(model) == before
    np.testing.assert_array_equal(given if isinstance(given, np.ndarray) else given.toarray(), X)


@each_kind
@each_layout
@pytest.mark.parametrize(
    ("dtype", "unit"),
    [(np.float64, unit) for unit in (1e-300, 1e-170, 1e170, 4e307)]
    + [(np.float32, unit) for unit in (1e-30, 1e30, 8e37)],
)
def test_squares_out_of_range_get_the_right_fit_or_an_error(kind, layout, dtype, unit):
    Z, y = plain_problem(kind)
    X = layout((Z * (unit, 1, 1)).astype(dtype))
    try:
        model = make_model(kind).fit(X, y)
    except ValueError as error:
        outcome = str(error)
    else:
        assert_same(outputs(model, X), outputs(make_model(kind).fit(Z, y), Z), 1e-5)
        return
    assert any(word in outcome for word in ("overflow", "underflow", "too large", "too small"))
