"""Fit a model to Parquet files with Dask: streamed from disk, then held by a cluster.

It needs the extra: pip install ".[dask]"
"""

import tempfile
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client, LocalCluster

import fastreg

EFFECTS = {"tenure": -1.0, "price": 0.5, "calls": 0.25}
FEATURES = [*EFFECTS, "plan"]


def write_files(folder: Path, n_files: int = 8, n_rows: int = 25_000) -> None:
    rng = np.random.default_rng(0)
    for i in range(n_files):
        table = pd.DataFrame(rng.standard_normal((n_rows, len(EFFECTS))), columns=list(EFFECTS))
        risk = table @ pd.Series(EFFECTS)
        plans = ["basic", "family", "student"][: 2 + i % 2]  # the files' categories need not agree
        table["plan"] = pd.Categorical(rng.choice(plans, n_rows))
        has_churned = risk + 0.4 * (table["plan"] == "student") + rng.logistic(size=n_rows) > 0
        table["churned"] = np.where(has_churned, "yes", "no")
        table.to_parquet(folder / f"part-{i}.parquet")


def main(folder: Path) -> None:
    write_files(folder)
    frame = dd.read_parquet(folder)
    X, y = frame[FEATURES], frame["churned"]

    # With no set-up, each pass reads the files again, a few at a time.
    model = fastreg.LogisticRegression(C=np.inf).fit(X, y)
    print("terms", *model.coef_names_)
    print("coefficients", *model.coef_[0].round(2))
    print(f"accuracy {model.score(X, y):.1%}")
    print(fastreg.summary(model, X, y))

    # For many machines, connect with Client("scheduler-host:8786") instead.
    loopback = {"host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=2, threads_per_worker=1, **loopback) as cluster, Client(cluster):
        X, y = X.persist(), y.persist()
        on_cluster = fastreg.LogisticRegression(C=np.inf).fit(X, y)
        print("the same on a cluster:", np.array_equal(on_cluster.coef_, model.coef_))
        risk = on_cluster.predict_proba(X)[:, 1]  # a Dask array, not yet computed
        print(f"mean risk {risk.mean().compute():.2f}")


if __name__ == "__main__":  # worker processes import this file
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
