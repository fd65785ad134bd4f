"""ONNX Runtime gives the model's predictions, by whichever way skl2onnx was asked."""

import numpy as np
import pandas as pd
import pytest
from export_problems import Y2, Y3, X, drawn, each_case, fitted, table, with_factor
from sklearn import calibration, ensemble, model_selection, multiclass
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fastreg

# Its version 1.20 cannot be imported beside scikit-learn 1.10.
skl2onnx = pytest.importorskip("skl2onnx", exc_type=ImportError)
runtime = pytest.importorskip("onnxruntime")

from skl2onnx.common import data_types  # noqa: E402
from skl2onnx.common.shape_calculator import calculate_linear_classifier_output_shapes  # noqa: E402
from skl2onnx.operator_converters.linear_classifier import (  # noqa: E402
    convert_sklearn_linear_classifier,
)

OPTIONS = {name: [True, False] for name in ("zipmap", "raw_scores", "nocl")}
SINGLE = X.astype(np.float32)
DTYPES = {"float": np.float32, "double": float, "int64": int, "string": object, "bool": bool}


def run(graph, data):
    onnx = pytest.importorskip("onnx")
    onnx.checker.check_model(graph)
    settings = runtime.SessionOptions()
    settings.intra_op_num_threads, settings.log_severity_level = 1, 4
    session = runtime.InferenceSession(graph.SerializeToString(), settings)
    if not isinstance(data, pd.DataFrame):
        return session.run(None, {"X": data})
    feed = {it.name: data[[it.name]].to_numpy(DTYPES[it.type[7:-1]]) for it in session.get_inputs()}
    return session.run(None, feed)


def assert_agrees(graph, model, data, atol=1e-6):
    *labels, found = run(graph, data)
    if isinstance(found, list):
        assert set(found[0]) == set(model.classes_.tolist())
        found = np.array([[row[each] for each in model.classes_.tolist()] for row in found])
    if labels:
        np.testing.assert_array_equal(labels[0], model.predict(data))
    expected = model.predict_proba(data) if labels else model.predict(data).reshape(len(data), -1)
    assert found.shape == expected.shape
    np.testing.assert_allclose(found, expected, rtol=0, atol=atol)


def registered(options):
    """As skl2onnx advises for an unknown class. A subclass keeps that from the other tests."""

    class Model(fastreg.LogisticRegression):
        pass

    skl2onnx.update_registered_converter(
        Model,
        f"Model{id(Model)}",
        calculate_linear_classifier_output_shapes,
        convert_sklearn_linear_classifier,
        options=options,
    )
    return Model


@each_case
@pytest.mark.parametrize("data", [SINGLE, X, table()], ids=["float32", "float64", "factors"])
def test_every_model_converts_as_it_is(case, data):
    model = fitted(case, data)
    options = {"zipmap": False} if hasattr(model, "classes_") else None
    graph = skl2onnx.to_onnx(model, data[:1], options=options)
    assert_agrees(graph, model, data, 1e-6 if data is SINGLE else 1e-12)


@each_case
@pytest.mark.parametrize(
    "data",
    [SINGLE, table().astype(dict.fromkeys(["price", "size", "age"], "f4"))],
    ids=["float32", "factors"],
)
def test_every_model_converts_through_scikit_learn(case, data):
    model = fitted(case, data)
    options = {"zipmap": False} if hasattr(model, "classes_") else None
    assert_agrees(
        skl2onnx.to_onnx(model.to_sklearn(), data[:1], options=options), model, data, 1e-5
    )


@pytest.mark.parametrize("case", ["text labels", "softmax", "lasso"])
@pytest.mark.parametrize("options", [None, {"zipmap": False, "raw_scores": True}, {"nocl": True}])
def test_the_outputs_are_those_of_scikit_learn_s_model(case, options):
    model, options = fitted(case, SINGLE), None if case == "lasso" else options
    ours, theirs = (
        skl2onnx.to_onnx(it, SINGLE, options=options) for it in (model, model.to_sklearn())
    )
    assert [it.name for it in ours.graph.output] == [it.name for it in theirs.graph.output]
    for found, expected in zip(run(ours, SINGLE), run(theirs, SINGLE), strict=True):
        pd.testing.assert_frame_equal(pd.DataFrame(found), pd.DataFrame(expected), atol=1e-5)


@pytest.mark.parametrize("y", [Y2, Y3])
@pytest.mark.parametrize(
    "options", [None, {"zipmap": [True, False], "nocl": [True, False]}, OPTIONS]
)
def test_registering_scikit_learn_s_converter_does_no_harm(y, options):
    model = registered(options)().fit(SINGLE, y)
    assert_agrees(skl2onnx.to_onnx(model, SINGLE), model, SINGLE)


def test_passing_scikit_learn_s_converter_does_no_harm():
    model = fitted("binary", SINGLE)
    graph = skl2onnx.convert_sklearn(
        model,
        initial_types=[("X", data_types.FloatTensorType([None, 4]))],
        options={"zipmap": False},
        custom_conversion_functions={type(model): convert_sklearn_linear_classifier},
        custom_shape_calculators={type(model): calculate_linear_classifier_output_shapes},
    )
    assert_agrees(graph, model, SINGLE)


@pytest.mark.parametrize("options", [None, {"zipmap": False}])
def test_pipelines_and_searches_need_no_registration(options):
    pipeline = make_pipeline(StandardScaler(), fastreg.LogisticRegression())
    search = model_selection.GridSearchCV(fastreg.LogisticRegression(), {"C": [0.1, 1]}, cv=2)
    for model in (pipeline.fit(SINGLE, Y2), search.fit(SINGLE, Y2)):
        assert_agrees(skl2onnx.to_onnx(model, SINGLE, options=options), model, SINGLE)


@pytest.mark.parametrize("y", [Y2 * 1, Y3])
@pytest.mark.parametrize(
    "around",
    [
        multiclass.OneVsRestClassifier,
        lambda model: calibration.CalibratedClassifierCV(model, cv=2),
        lambda model: ensemble.BaggingClassifier(model, 2, random_state=0),
        lambda model: ensemble.StackingClassifier([("a", model)], model, cv=2),
        lambda model: ensemble.VotingClassifier(
            [("a", model)], voting="soft", flatten_transform=False
        ),
    ],
)
def test_ensembles_of_a_registered_class(around, y):
    model = around(registered(OPTIONS)()).fit(SINGLE, y)
    assert_agrees(skl2onnx.to_onnx(model, SINGLE), model, SINGLE, 1e-5)


def test_a_calibrator_that_could_not_ask_for_scores_is_refused():
    model = calibration.CalibratedClassifierCV(registered(None)(), cv=2).fit(SINGLE, Y2 * 1)
    with pytest.raises(ValueError, match="raw_scores"):
        skl2onnx.to_onnx(model, SINGLE)


def test_a_timestamp_in_float32_keeps_its_digits():
    data = (X * [1000, 1, 1, 1] + [1.7e9, 0, 0, 0]).astype(np.float32)
    model = fastreg.LogisticRegression().fit(data.astype(float), Y2)
    found = run(skl2onnx.to_onnx(model, data, options={"zipmap": False}), data)[1]
    np.testing.assert_allclose(found, model.predict_proba(data.astype(float)), atol=1e-6)


def test_a_wide_model_gives_a_small_graph_that_checks_the_width():
    data = np.pad(SINGLE, [(0, 0), (5000, 0)])
    model = fitted("softmax", data)
    graph = skl2onnx.to_onnx(model, initial_types=[("X", data_types.FloatTensorType([None, None]))])
    assert graph.ByteSize() < 5000
    assert_agrees(graph, model, data)
    with pytest.raises(Exception, match="cannot be reshaped"):
        run(graph, np.tile(data, 2))


@pytest.mark.parametrize(
    ("column", "kind", "unknown"),
    [
        (drawn(["b", None, np.nan, "é"], object), data_types.StringTensorType, "z"),
        (drawn([None], object), data_types.StringTensorType, "z"),
        (drawn([None], float), data_types.DoubleTensorType, 0.0),
        (drawn([2**60, 2**60 + 1, -4]), data_types.Int64TensorType, 5),
        (drawn([2.0, None, -1.0]), data_types.FloatTensorType, 2.5),
        (drawn([2.0, 0.0]), data_types.FloatTensorType, np.nan),
        (drawn([0.1, None, 3.0]), data_types.DoubleTensorType, 0.1 + 1e-12),
        (drawn([True]), data_types.BooleanTensorType, False),
    ],
)
def test_levels_known_missing_and_unknown(column, kind, unknown):
    frame, model = with_factor(column)
    types = [("x", data_types.DoubleTensorType([None, 1])), ("f", kind([None, 1]))]
    graph = skl2onnx.to_onnx(model, initial_types=types)
    assert_agrees(graph, model, frame)
    with pytest.raises(Exception, match="level_of_f"):
        run(graph, frame.assign(f=unknown))
    graph = skl2onnx.to_onnx(model.set_params(handle_unknown="ignore"), initial_types=types)
    assert_agrees(graph, model, frame.assign(f=unknown))


def test_a_model_of_factors_alone():
    model = fitted("softmax", frame := table()[["shop", "month"]])
    for each in (model, model.to_sklearn()):
        assert_agrees(skl2onnx.to_onnx(each, frame), model, frame)


def test_names_that_skl2onnx_respells_are_still_matched():
    frame = pd.DataFrame({"a (m)": X[:, 0], "b (m)": X[:, 1]})
    model = fitted("linear", frame)
    graph = skl2onnx.to_onnx(model, frame[["b (m)", "a (m)"]])
    (found,) = run(graph, frame.set_axis(["a__m_", "b__m_"], axis=1))
    np.testing.assert_allclose(found[:, 0], model.predict(frame))
    with pytest.raises(ValueError, match="inputs are named"):
        skl2onnx.to_onnx(model, frame.set_axis(["b (m)", "c"], axis=1))


def test_inputs_are_matched_by_name_or_by_position():
    model = fitted("ridge", frame := table())
    assert_agrees(skl2onnx.to_onnx(model, frame[frame.columns[::-1]]), model, frame)
    data = np.c_[X[:, 0], Y3 * 5, X[:, 1]]
    model = fastreg.Ridge(categorical_features=[1]).fit(data, X[:, 2])
    assert_agrees(skl2onnx.to_onnx(model, data), model, data)


@pytest.mark.parametrize(
    ("levels", "kind"),
    [
        (["a", "b"], data_types.Int64TensorType),
        ([1, 2], data_types.StringTensorType),
        ([0.5, 2], data_types.Int64TensorType),
        ([2**24, 2**24 + 1], data_types.FloatTensorType),
        ([7, "7"], data_types.StringTensorType),
    ],
)
def test_an_input_that_cannot_hold_the_levels_is_refused(levels, kind):
    types = [("x", data_types.FloatTensorType([None, 1])), ("f", kind([None, 1]))]
    with pytest.raises(ValueError, match="factor 'f' cannot be exported"):
        skl2onnx.to_onnx(with_factor(drawn(levels, object))[1], initial_types=types)


def test_other_refusals():
    with pytest.raises(ValueError, match="fitted with an offset"):
        skl2onnx.to_onnx(registered(OPTIONS)().fit(X, Y2, offset=X[:, 0]), X)
    with pytest.raises(ValueError, match=r"have \[3\] columns, but the model has 4"):
        skl2onnx.to_onnx(fitted("lasso", X), X[:, :3])
    with pytest.raises(ValueError, match="to_sklearn"):
        skl2onnx.to_onnx(fitted("binary", X), X, options={"zipmap": "columns"})
    with pytest.raises(ValueError, match="nocl"):
        skl2onnx.to_onnx(fastreg.LogisticRegression().fit(X, Y3.astype("M8[D]")), X)
