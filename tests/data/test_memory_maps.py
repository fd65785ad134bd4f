"""A memory map is streamed: it may be far larger than the memory that a process may allocate."""

import json
import sys

import numpy as np
import pytest
from large_problems import make_problem

N_ROWS, N_REPEATS, N_FEATURES = 10_000, 50, 48  # 192 MB
CAP = 60_000_000

UNDER_A_CAP = """
    import json, resource, sys
    import numpy as np, psutil, fastreg

    def results(X, y, targets, weight):
        found = []
        for model in (
            fastreg.LogisticRegression(C=np.inf),
            fastreg.LogisticRegression(C=1e-4, standardize=True, class_weight="balanced"),
            fastreg.LogisticRegression(C=1e-4, l1_ratio=0.5),
            fastreg.LinearRegression(),
            fastreg.Ridge(1e5),
            fastreg.Lasso(0.02),
        ):
            labels = y if hasattr(model, "C") else targets
            model.fit(X, labels, weight)
            found += [*model.coef_.ravel(), np.mean(model.predict(X))]
            if getattr(model, "C", 0) == np.inf or type(model) is fastreg.LinearRegression:
                for cov_type in ("nonrobust", "HC0"):
                    options = {"sample_weight": weight, "cov_type": cov_type}
                    options["weight_type"] = "frequency"
                    found += list(100 * fastreg.summary(model, X, labels, **options).std_err)
        path = fastreg.regularization_path(fastreg.Lasso(), X, targets, sample_weight=weight)
        return found + list(path.coefs[50].ravel())

    maps = [np.load(f"{folder}/{name}.npy", mmap_mode="r") for name in ("X", "y", "targets")]
    # The rows repeat, so weights give the same fit. This also loads the libraries.
    expected = results(*(np.array(each[:n_rows]) for each in maps), np.full(n_rows, n_repeats))
    limit = psutil.Process().memory_info().data + cap
    resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))
    try:
        np.empty(maps[0].nbytes // 3, np.uint8)
    except MemoryError:
        print(json.dumps([results(*maps, None), expected]))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux caps mapped allocations")
@pytest.mark.parametrize("order", ["C", "F"])
def test_a_file_of_three_times_the_memory_allowed(order, tmp_path, run_python):
    X, y = make_problem(N_ROWS, N_FEATURES)
    np.save(tmp_path / "X.npy", np.asarray(np.tile(X, (N_REPEATS, 1)), order=order))
    np.save(tmp_path / "y.npy", np.tile(y, N_REPEATS))
    np.save(tmp_path / "targets.npy", np.tile(y + X[:, 0], N_REPEATS))
    assert (tmp_path / "X.npy").stat().st_size > 3 * CAP
    given = f"    folder, n_rows, n_repeats, cap = {str(tmp_path)!r}, {N_ROWS}, {N_REPEATS}, {CAP}"
    try:
        found, expected = json.loads(run_python(given + UNDER_A_CAP, OMP_NUM_THREADS="2"))
    finally:
        (tmp_path / "X.npy").unlink()  # pytest keeps the folders of its last runs
    np.testing.assert_allclose(found, expected, atol=1e-4)
