"""Time every public call on every form of input, tiny and large, to find slow paths.

Writes forms.md. `bench.fits` races all peers at equal accuracy, but on fewer forms.
"""

import tracemalloc
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn import linear_model

from bench import cli, environment, markdown
from bench.calls import FORMS, Subject, make_data, subjects
from bench.timing import Call, peer_seconds, seconds_of

SHAPES = {"tiny": (300, 8), "large": (120_000, 37)}
GROWTH_SHAPE = (20_000, 24, 4)
LEGEND = (
    "The peer is scikit-learn, NumPy or SciPy on the same input, at the better of one thread and "
    "all. Its fits run on their defaults, whatever accuracy that gives, and L1 logistic ones on "
    "LIBLINEAR. It gets factors through `OneHotEncoder`, tags through `OneVsRestClassifier`, and "
    "soft labels as two weighted copies of each row, all within its time. Both sides "
    "cross-validate on 3 folds, over 5 values of C or 20 of alpha. Below 1x, "
    "in bold, fastreg loses. A call without a peer shows its time. A float64 copy of X is 8 bytes "
    "a cell."
)


def peak_bytes(call: Call) -> int:
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def speed_cell(ours: Call, peer: Call | None) -> str:
    seconds = seconds_of(ours)
    if peer is None:
        return markdown.duration(seconds)
    return markdown.speedup_cell(peer_seconds(peer, linear_model) / seconds)


def sweep_forms(chosen: list[Subject], forms: list[str], seed: int, size: str) -> Iterator[str]:
    n_samples, n_features = SHAPES[size]
    speeds, memory = ({each.title: [each.title] for each in chosen} for _ in range(2))
    for form in forms:
        data = {k: make_data(form, n_samples, n_features, k, seed) for k in (0, 2, 4)}
        for title, n_classes, ours, peer in chosen:
            call = ours(data[n_classes])
            speeds[title].append(speed_cell(call, peer(data[n_classes])) if call else "")
            if size == "large":
                cell = f"{peak_bytes(call) / (n_samples * n_features):.1f}" if call else ""
                memory[title].append(cell)
    yield f"## Speed-up on {n_samples:,} x {n_features}"
    yield markdown.table(["call", *forms], speeds.values())
    if size == "large":
        yield "## Extra peak memory there, in bytes for each cell of X"
        yield markdown.table(["call", *forms], memory.values())


def sweep_growth(chosen: list[Subject], seed: int) -> Iterator[str]:
    def costs(subject: Subject, n_samples: int, n_features: int, n_classes: int) -> Any:
        call = subject.ours(make_data("C", n_samples, n_features, n_classes, seed))
        assert call
        return np.array([seconds_of(call), peak_bytes(call)])

    rows = []
    for subject in chosen:
        n, d, k = *GROWTH_SHAPE[:2], subject.n_classes
        base = costs(subject, n, d, k)
        grown = [(10 * n, d, k), (n, 10 * d, k)] + [(n, d, 10 * k)] * (k > 2)
        cells = [" / ".join(map(markdown.ratio, costs(subject, *shape) / base)) for shape in grown]
        rows.append([subject.title, *cells, *[""] * (3 - len(cells))])
    yield "## Growth of time / extra memory from {:,} x {} ({} classes)".format(*GROWTH_SHAPE)
    yield markdown.table(["call", "10x samples", "10x features", "10x classes"], rows)


def main(argv: list[str] | None = None) -> None:
    parser = cli.new_parser("bench.forms", __doc__)
    cli.add_filter(parser, "--calls", "only the calls that match")
    cli.add_seed(parser)
    parser.add_argument("--forms", nargs="+", choices=FORMS, default=FORMS)
    options = parser.parse_args(argv)
    chosen = [subject for subject in subjects() if options.calls.search(subject.title)]
    if not chosen:
        parser.error("--calls matches none of: " + "; ".join(each.title for each in subjects()))
    blocks = ["# Every call on every form of input", LEGEND]
    with warnings.catch_warnings(action="ignore"):
        for size in SHAPES:
            blocks += sweep_forms(chosen, options.forms, options.seed, size)
        blocks += sweep_growth(chosen, options.seed)
    described = environment.describe(["scipy", "scikit-learn", "pandas", "polars"])
    markdown.publish(options.out / "forms.md", [*blocks, markdown.environment_section(described)])


if __name__ == "__main__":
    main()
