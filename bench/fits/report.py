"""A run of the fit benchmark as Markdown and a plot."""

import math
from collections import defaultdict
from functools import partial
from pathlib import Path

from bench import markdown, plotting
from bench.fits.cases import FIT_GROUPS, MEMORY_GROUPS, SUITES, TITLES
from bench.fits.contenders import EARLIER
from bench.fits.results import (
    TIMED_OUT,
    Attempt,
    FitResult,
    MemoryResult,
    PredictionResult,
    Run,
    Setup,
)
from bench.fits.targets import earlier_verdicts, verdicts
from bench.harness import Page, write_page
from bench.markdown import duration, percent
from bench.verdicts import verdict_table

HEADINGS = {
    "fits": "Estimators against their peers",
    "selection": "L1 fits, paths and summaries against their peers",
    "many": "Cross-validation, tags and targets against their peers",
    "large": "Models with many coefficients against their peers",
    "jobs": "Whole jobs from raw frames against their peers",
    "dask": "A fit on Dask against its peers",
}
PROBLEMS = {
    "fits": "Logistic fits have C = 1 and ridge fits alpha = 1.",
    "selection": (
        "A penalty *at 0.05* is that share of the least one that zeroes all coefficients; "
        "elastic nets have l1_ratio = 0.5. A path has fastreg's default grid, and the gap of its "
        "worst fit. The gap of a summary is the square of the worst error in its coefficients and "
        "standard errors, measured in standard errors. The memory *allowed* is 15% of X; with L1, "
        "also the columns whose coefficients are not zero, and one copy of a sparse X."
    ),
    "many": (
        "A search has fastreg's default grid and 5 folds, which the peers are given, and ends with "
        "a fit on all rows; glmnet's is `cv.glmnet`. The peers may run folds and tags side by "
        "side. Tags have C = 1, and range from 30% of the rows down to a handful. Ridge has "
        "alpha = 1. `RidgeCV` (*loo*) chooses among 10 penalties by leave-one-out, and is judged "
        "at the one that scikit-learn chooses in float64. A job's gap is that of its worst fit. "
        "Where a search keeps no coefficients for its folds, they are fitted again, untimed."
    ),
    "large": "The fits have C = 1.",
    "jobs": (
        "Each job starts from a pandas frame with categorical columns, and penalised fits have "
        "C = 1. glum and pyfixest take the frame; for the other peers, OneHotEncoder and the "
        "conversion to their format count too. A summary's gap is the square of its worst error, "
        "in standard errors, over the terms that are not separated. For memory, X stands for the "
        "one-hot matrix as CSR."
    ),
    "dask": (
        "The fit has C = 1, on data persisted on worker processes of one thread each. dask-glm "
        "gets its column of ones beforehand and does not standardise. fastreg in memory uses "
        "all cores."
    ),
}
LEGEND = (
    "The *gap* is objective / best known objective - 1, recomputed in float64; the best known is "
    "the lowest of all fits, among them one by fastreg at tol = 1e-12. fastreg runs on its "
    "defaults. A peer's time is its fastest over solvers, tolerances and 1 or all threads that "
    "reaches a gap of 1e-6, with the data already in its own format. Where no peer does, the "
    "time at which they were stopped gives a lower bound (>); but if some solvers were not tried, "
    "the case has no speed-up and is left out of every mean. Below 1x, in bold, fastreg loses."
)
PEER_LEGEND = (
    "A fit is stopped (>) soon after it is slower than the fastest so far. *Gap* marks a peer "
    "whose solvers all ended short of 1e-6, with the closest. An empty cell is a peer without a "
    "solver for the case, or one that the case's time did not reach."
)
HEADERS = {
    FitResult: ["case", "fastreg", "iterations", "gap", "fastest peer", "its time", "speed-up"],
    PredictionResult: ["case", "fastreg", "scikit-learn", "speed-up"],
    MemoryResult: ["case", "X", "rise in peak resident memory", "share of X", "allowed"],
}
COLORS = [plotting.BLUE, plotting.PINK, plotting.GREEN, plotting.ORANGE, "grey", "black"]
BAR_INCHES = 0.22


def publish(run: Run, folder: Path) -> None:
    suite, sections = run.suite, {}
    for name, title in SUITES[suite].items():
        if results := run.group(name):
            sections[title] = markdown.table(HEADERS[type(results[0])], map(cells, results))
    raced = [result for result in run.fits if result.case.group in FIT_GROUPS]
    if any(result.peer_attempts for result in raced):
        blocks = [PEER_LEGEND, _peer_table(raced), *_gaps_in_search(raced)]
        sections["Every peer"] = "\n\n".join(blocks)
    plot, legend = partial(_plot, run), f"{PROBLEMS[suite]} {LEGEND}"
    page = Page(HEADINGS[suite], verdicts(run), run.notes, plot, run.environment, legend, sections)
    write_page(page, folder, suite)
    if compared := [result for result in run.fits if earlier_cells(result)]:
        _publish_earlier(run, compared, folder / f"{suite}-earlier.md")


def _publish_earlier(run: Run, results: list[FitResult], path: Path) -> None:
    """On a page of its own, since the published ones compare only with peers."""
    summary = verdict_table(earlier_verdicts(run))
    rows = ([*cells(result)[:2], *earlier_cells(result)] for result in results)
    table = markdown.table(["case", "fastreg", "earlier", "speed-up"], rows)
    markdown.publish(path, ["# Against an earlier fastreg", summary, table], summary)


def earlier_cells(result: FitResult) -> list[str]:
    """The earlier checkout's time and the speed-up over it, if it took part."""
    for one in result.attempts:
        if one.setup.contender == EARLIER.name:
            speedup = markdown.speedup_cell(result.speedup(EARLIER.name))
            return [one.failure or duration(one.seconds), speedup or f"gap {result.gap(one):.0e}"]
    return []


def cells(result: FitResult | PredictionResult | MemoryResult) -> list[str]:
    """The case's row of its table, under `HEADERS`."""
    name = result.case.name
    if isinstance(result, MemoryResult):
        sizes = (f"{size / 2**20:.1f} MiB" for size in (result.x_bytes, result.extra_bytes))
        return [name, *sizes, percent(result.share), percent(result.allowed_share)]
    peer = ["", ""]
    if not math.isnan(result.peer_seconds):
        peer = [duration(result.peer_seconds), markdown.speedup_cell(result.speedup())]
    if isinstance(result, PredictionResult):
        return [name, duration(result.seconds), *peer]
    if result.case.l1_ratio:
        name += f" ({result.n_nonzero} not zero)"
    ours = result.ours
    if ours.failure:
        return [name, f"**failed**: {ours.failure}", "", "", "", "", ""]
    if winner := result.winner:
        peer = [_describe(winner.setup), *peer]
    else:
        verdict = "none reaches the gap" if result.peer_attempts else ""
        verdict = "unknown: some were not tried" if result.untried else verdict
        peer = [verdict, *(cell and f"> {cell}" for cell in peer)]
    gap = f"{result.gap(ours):.0e}" + ("" if result.is_polished else " (the tighter fit failed)")
    return [name, duration(ours.seconds), str(ours.n_iter or ""), gap, *peer]


def _describe(setup: Setup) -> str:
    words = [
        setup.label,
        f"tol {setup.tol:.0e}" if setup.tol else "",
        "1 thread" if setup.n_threads == 1 else f"{setup.n_threads} threads",
        "on a float64 copy" if setup.widened else "",
    ]
    return ", ".join(filter(None, words))


def _peer_table(results: list[FitResult]) -> str:
    names = {one.setup.contender for result in results for one in result.peer_attempts}
    peers = sorted(names, key=str.lower)

    def row(result: FitResult) -> list[str]:
        attempts = defaultdict(list)
        for attempt in result.peer_attempts:
            attempts[attempt.setup.contender].append(attempt)
        return [result.case.name, *(_peer_cell(result, attempts[peer]) for peer in peers)]

    ordered = sorted(results, key=lambda result: FIT_GROUPS.index(result.case.group))
    return markdown.table(["case", *peers], map(row, ordered))


def _peer_cell(result: FitResult, attempts: list[Attempt]) -> str:
    if reached := [one.seconds for one in attempts if result.reaches(one)]:
        return duration(min(reached))
    if stopped := [one.seconds for one in attempts if one.failure == TIMED_OUT]:
        return f"> {duration(min(stopped))}"
    if gaps := [result.gap(one) for one in attempts if not one.failure]:
        return f"gap {min(gaps):.0e}"
    return "error" if attempts else ""


def _gaps_in_search(results: list[FitResult]) -> list[str]:
    """What might have hidden a faster peer."""
    lines = []
    for result in results:
        if result.untried:
            lines.append(
                f"- No time was left on {result.case.name} for: {', '.join(result.untried)}."
            )
        lines += [
            f"- {one.setup.label} failed on {result.case.name}: {one.failure}"
            for one in result.peer_attempts
            if one.failure not in ("", TIMED_OUT)
        ]
    return ["\n".join(dict.fromkeys(lines))] if lines else []


def _plot(run: Run, path: Path) -> bool:
    """Return whether there was anything to draw."""
    timed = [group for group in SUITES[run.suite] if group not in MEMORY_GROUPS]
    colors = dict(zip(timed, COLORS, strict=False))
    results = [r for name in timed for r in run.group(name) if not math.isnan(r.speedup())]
    if not results:
        return False
    figure, (panel,) = plotting.panels(1, 1, size=(10, 1.5 + BAR_INCHES * len(results)))
    for position, result in enumerate(results):
        group, speedup = result.case.group, result.speedup()
        bar = panel.barh(position, speedup - 1, left=1, color=colors[group], label=TITLES[group])
        panel.bar_label(bar, [cells(result)[-1].replace("*", "")], padding=3, fontsize=8)
    panel.set_yticks(range(len(results)), [result.case.name for result in results], fontsize=8)
    panel.axvline(1, color="black", linewidth=1)
    panel.set(xscale="log", xlabel="speed-up over the fastest peer", ylim=(len(results), -1))
    speedups = [result.speedup() for result in results]
    panel.set_xlim(min(1, *speedups) / 1.5, max(10, *speedups) * 1.5)
    plotting.plain_numbers(panel.xaxis, "x")
    plotting.save(figure, path)
    return True
