"""A pickle holds no rows and no internal class, and those of earlier releases still open."""

import copy
import gzip
import io
import pickle
import sys
from pathlib import Path

import joblib
import numpy as np
import pytest
from inference_problems import assert_close, problem, table_of

import fastreg
from fastreg.inference.format_1 import Stored, fill_old_names

each_estimate = pytest.mark.parametrize("family", ["linear", "logistic", "softmax", "firth"])


def stored(name):
    """Never regenerate these files: a new format gets a new one beside them."""
    return gzip.decompress(Path(__file__).with_name(f"{name}.pickle.gz").read_bytes())


def reloaded(table):
    return pickle.loads(pickle.dumps(table))


def names_in(data):
    """The modules and classes of fastreg that a pickle names."""
    names = set()

    class Listing(pickle.Unpickler):
        def find_class(self, module, name):
            names.add((module, name))
            return super().find_class(module, name)

    Listing(io.BytesIO(data)).load()
    return {(module, name) for module, name in names if module.startswith("fastreg")}


@each_estimate
def test_a_pickle_is_whole_but_holds_no_rows_and_only_public_names(family):
    X, y = problem(family, 2000)
    table = table_of(family, X, y, sample_weight=1 + y % 1, weight_type="precision")
    data = pickle.dumps(table)
    assert len(data) < 2 * len(X)  # less than a quarter of one column
    assert names_in(data) == {("fastreg", "Summary")}
    assert names_in(pickle.dumps(table.null_test)) == {("fastreg", "NullTest")}
    loaded = reloaded(pickle.loads(data))
    for level in (0.8, 0.9, 0.95, 0.99):
        assert loaded.to_frame(level).equals(table.to_frame(level))
    assert (str(loaded), loaded.null_test) == (str(table), table.null_test)
    np.testing.assert_array_equal(loaded.predict(X[:3]), table.predict(X[:3]))


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_another_level_is_kept_if_it_was_asked_for_and_else_refused(protocol):
    table = table_of("firth", *problem("firth"))
    wanted = table.conf_int(0.5)
    loaded = pickle.loads(pickle.dumps(table, protocol))
    np.testing.assert_array_equal(loaded.conf_int(0.5), wanted)
    with pytest.raises(ValueError, match=r"without intervals at level 0\.6.*\[0\.5, 0\.8, 0\.9,"):
        loaded.conf_int(0.6)


def test_a_large_table_starts_no_long_profile(monkeypatch):
    monkeypatch.setattr("fastreg.inference.profile.QUICK_PRODUCTS", 1)
    table = table_of("firth", *problem("firth"))
    with monkeypatch.context() as patch:
        patch.delattr("fastreg.inference.profile.minimise")
        copies = copy.copy(table), copy.deepcopy(table)
        with pytest.warns(UserWarning, match=r"Call to_frame\(\) first"):
            loaded = reloaded(table)
    assert "Wald's" in str(reloaded(loaded))
    with pytest.raises(ValueError, match="pickled without its tests"):
        loaded.to_frame()
    assert all(each.to_frame(0.6).equals(table.to_frame(0.6)) for each in copies)
    assert not np.shares_memory(copies[1].coef, table.coef)
    assert table.to_frame().equals(reloaded(table).to_frame())


def test_a_later_format_is_refused(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("fastreg.inference.table.FORMAT_VERSION", 99)
        data = pickle.dumps(table_of("linear", *problem("linear")))
    with pytest.raises(ValueError, match=r"format 99.*upgrade fastreg"):
        pickle.loads(data)


def test_summaries_of_0_2_0_open():
    """Least squares, softmax, and Firth on dense and on sparse X, with profiles yet to compute."""
    cases = pickle.loads(stored("summaries_format_1"))
    assert len(cases) == 4
    for case in cases:
        table = case["summary"]
        assert_close(table.conf_int(), case["conf_int"], 1e-6)
        assert_close(table.p_value, case["p_value"], 1e-6)
        assert table.terms[-1] in str(table)


def assert_prints(table, earlier):
    """The table's lines have since gained the odds ratios' intervals."""
    for line, old in zip(str(table).splitlines(), earlier.splitlines(), strict=True):
        assert line == old or line.split()[:-2] == old.split() or line.split() == old.split()


def assert_whole(cases):
    """Most are Firth's: on dense X, CSR and a frame's columns, with weights and offsets. The rows
    of "changed" were overwritten after its 95% intervals had been computed."""
    assert len(cases) == 10
    for name, case in cases.items():
        table = case["summary"]
        assert_close(table.conf_int(), case["conf_int"], 1e-6)
        assert_close(table.p_value, case["p_value"], 1e-6)
        assert isinstance(table.null_test, fastreg.NullTest)
        assert (table.null_test, table.aic) == (case["null_test"], case["aic"])
        assert_prints(table, case["text"])
        if name == "changed":
            with pytest.raises(ValueError, match="data has changed"):
                table.conf_int(0.7)
        else:
            assert_close(table.conf_int(0.7), case["conf_int_70"], 1e-6)


def test_summaries_of_0_3_0_open_and_are_saved_without_their_rows():
    cases = joblib.load(io.BytesIO(stored("summaries_0.3.0")))
    assert_whole(cases)
    assert names_in(pickle.dumps(cases)) == {("fastreg", "Summary")}


def test_summaries_of_0_4_0_open_and_test_their_terms():
    cases = pickle.loads(stored("summaries_0.4.0"))
    assert len(cases) == 7
    for name, case in cases.items():
        table = reloaded(case["summary"])
        np.testing.assert_array_equal(table.conf_int(), case["conf_int"])
        np.testing.assert_array_equal(table.p_value, case["p_value"])
        assert (table.null_test, table.aic) == (case["null_test"], case["aic"])
        assert_prints(table, case["text"])
        assert table.to_frame().shape[0] == table.coef.size
        if name in ("linear", "sampled", "robust"):
            test = table.wald_test([each for each in table.terms if each != "intercept"])
            assert test[1:] == pytest.approx(table.null_test[1:])
        with pytest.raises(ValueError, match="call summary again"):
            table.predict(np.zeros((1, 3)))
    noted = cases["noted"]["summary"]
    assert_close(noted.wald_test(["x0", "x2", "x4"]).p_value, noted.p_value[1])


def test_a_summary_of_0_3_0_on_dask_opens():
    pytest.importorskip("dask.array")
    case = pickle.loads(stored("dask_summary_0.3.0"))
    assert_close(case["summary"].conf_int(), case["conf_int"], 1e-6)


@pytest.mark.parametrize("fate", ["module gone", "class gone", "class changed"])
def test_old_summaries_need_none_of_the_classes_that_they_name(fate, monkeypatch):
    data = stored("summaries_0.3.0")
    internal = [each for each in names_in(data) if each[1] not in fastreg.__all__]
    assert len(internal) == 9

    class Changed(Stored):
        rows = data = n_samples = X = property()

    with monkeypatch.context() as patch:
        for module, name in internal:
            if fate == "module gone":
                patch.delitem(sys.modules, module, raising=False)
                patch.setattr("importlib.util.find_spec", lambda name: None)
            elif fate == "class gone":
                patch.delattr(sys.modules[module], name)
            elif getattr(sys.modules[module], name) is not Stored:
                patch.setattr(sys.modules[module], name, Changed)
        fill_old_names()
        cases = pickle.loads(data)
    assert_whole(cases)


def test_a_null_test_beside_an_old_summary_opens():
    """`pickle` looks a class up once, and keeps it for the rest of the file."""
    first, again = pickle.loads(stored("null_tests_0.3.0"))
    assert isinstance(again, fastreg.NullTest)
    assert again.p_value == first.null_test.p_value


def test_a_failed_load_leaves_the_classes_as_they_were(run_python, tmp_path):
    data, path = stored("summaries_0.3.0"), tmp_path / "cut"
    path.write_bytes(data[: data.index(b"Samples") + 20])
    code = f"""
        import joblib, numpy as np, scipy.sparse, fastreg
        try:
            joblib.load({str(path)!r})
        except Exception as error:
            kept = error  # and with it the unfinished summary, as in a notebook
        X = scipy.sparse.random_array((60, 3), density=0.5, rng=0, format="csr")
        search = fastreg.LogisticRegressionCV(Cs=[1.0], scoring="neg_brier_score")
        print(kept is not None, search.fit(X, np.arange(60) % 2).C_)
    """
    assert run_python(code) == "True 1.0"
