"""Count the rounds of 5-fold, 30-point searches on Dask. No count depends on the scheduler."""

import argparse
import sys
import warnings
from unittest.mock import patch

import dask.array as da
import numpy as np

import fastreg
from bench.fits.cases import Case, make_data
from fastreg.data.dask.graph import Graph

N_FEATURES, N_PARTITIONS = 50, 4


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser("python -m bench.fits.search_rounds", description=__doc__)
    parser.add_argument("--rows", type=int, default=50_000, help="default: 50000")
    n_rows = parser.parse_args(argv).rows
    n_chunk_rows = -(-n_rows // N_PARTITIONS)
    searches = {
        "logistic, L2": fastreg.LogisticRegressionCV(),
        "logistic, L1": fastreg.LogisticRegressionCV(l1_ratios=[1]),
        "lasso": fastreg.LassoCV(alphas=30),
        "ridge": fastreg.RidgeCV(np.geomspace(0.01, 1e4, 30), cv=5),
        "ridge, leave-one-out": fastreg.RidgeCV(np.geomspace(0.01, 1e4, 30)),
    }
    warnings.filterwarnings("ignore", ".*edge of the grid")
    for design in ("table", "embeddings"):
        data = make_data(Case("dask", "logistic", design, n_rows, N_FEATURES, 2))
        X, y = (da.from_array(each, -1).rechunk({0: n_chunk_rows}).persist() for each in data)
        for name, search in searches.items():
            with patch.object(Graph, "reduce", autospec=True, side_effect=Graph.reduce) as reduce:
                search.fit(X, y)
            print(f"{design:12}{name:24}{reduce.call_count:6} rounds", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
