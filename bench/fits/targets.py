"""The estimators' targets, and whether a run meets them."""

from dataclasses import replace
from functools import partial

from bench.fits.cases import FIT_GROUPS, SUITES
from bench.fits.contenders import EARLIER, GLMNET, SKLEARN
from bench.fits.results import MAX_MEMORY_SHARE, FitResult, MemoryResult, PredictionResult, Run
from bench.markdown import percent
from bench.verdicts import Verdict, judge

DEFAULT_GAPS = {"float64": 1e-8, "float32": 1e-6}
L2_FITS, L2_GOALS = "logistic and softmax with L2, against the fastest peer", (20, 5)


def verdicts(run: Run) -> list[Verdict]:
    of_suite = {"fits": _l2_verdicts, "selection": _selection_verdicts, "dask": _dask_verdicts}
    of_suite |= {"jobs": _job_verdicts, "many": _many_verdicts, "large": _large_verdicts}
    return [*of_suite[run.suite](run), _accuracy_verdict(run.fits)]


def earlier_verdicts(run: Run) -> list[Verdict]:
    """Those against version 0.3.0, if that is the earlier checkout."""
    goals = {"cv": 5, "other cv": 2, "tags": 5}
    return [
        _judge_fits(title, run.group(group), goals.get(group, 1), over=EARLIER.name)
        for group, title in SUITES[run.suite].items()
        if group in FIT_GROUPS
    ]


def _l2_verdicts(run: Run) -> list[Verdict]:
    speedup = PredictionResult.speedup
    batches = "prediction on batches, against scikit-learn"
    return [
        *_judge_mean_and_each(L2_FITS, run.group("logistic"), *L2_GOALS),
        _judge_fits("tiny, the whole `fit` call", run.group("tiny"), 3),
        *_judge_mean_and_each("least squares and ridge", run.group("squares"), 4, 2),
        judge(batches, run.group("batch"), speedup, 3, on_average=True),
        judge("the same, batch by batch", run.group("batch"), speedup, 1),
        judge("prediction on one row, against scikit-learn", run.group("row"), speedup, 5),
        _memory_verdict(run.memory, f"under {percent(MAX_MEMORY_SHARE)} of X"),
    ]


def _selection_verdicts(run: Run) -> list[Verdict]:
    l1 = "one L1 or elastic-net fit, against the fastest peer"
    return [
        *_judge_mean_and_each(l1, run.group("l1"), 8, 2.5),
        _judge_fits("a 100-point path, against the fastest peer", run.group("path"), 2.5),
        _judge_fits("fit plus summary, against statsmodels", run.group("summary"), 10),
        _judge_fits("the same on tiny X", run.group("tiny summary"), 1),
        _memory_verdict(run.memory, "under what each case is allowed"),
    ]


def _many_verdicts(run: Run) -> list[Verdict]:
    goals = [
        ("cv", "default cross-validation, binary, on tall X or factors", "", 30),
        ("other cv", "the same on text and for softmax", "", 5),
        ("l1 cv", "cross-validated L1", GLMNET.name, 3),
        ("tags", "100 or more tags", "", 10),
        ("targets", "`Ridge` with hundreds of targets", SKLEARN.name, 2),
        ("loo", "`RidgeCV`", SKLEARN.name, 3),
    ]
    return [
        _judge_fits(
            f"{job}, against {peer or 'the fastest peer'}", run.group(name), goal, over=peer
        )
        for name, job, peer, goal in goals
    ]


def _large_verdicts(run: Run) -> list[Verdict]:
    return _judge_mean_and_each(L2_FITS, run.group("large"), *L2_GOALS)


def _job_verdicts(run: Run) -> list[Verdict]:
    logistic = "logistic and softmax from a frame, against the fastest peer"
    row = "one row from a frame, against scikit-learn's pipeline"
    return [
        *_judge_mean_and_each(logistic, run.group("frame"), 10, 5),
        _judge_fits("least squares with factors, against pyfixest", run.group("fixed effects"), 5),
        _judge_fits("fit plus standard errors, against glum", run.group("frame summary"), 5),
        judge(row, run.group("frame row"), PredictionResult.speedup, 20),
        _memory_verdict(run.memory, "under half of the one-hot matrix as CSR"),
    ]


def _dask_verdicts(run: Run) -> list[Verdict]:
    return [
        _judge_fits("on Dask, against dask-glm", run.group("dask"), 10),
        _judge_fits("on Dask, against fastreg in memory", run.group("dask overhead"), 0.5),
    ]


def _judge_mean_and_each(
    subject: str, results: list[FitResult], mean: float, each: float
) -> list[Verdict]:
    on_average = _judge_fits(subject, results, mean, on_average=True)
    return [on_average, _judge_fits("the same, case by case", results, each)]


def _judge_fits(
    subject: str, results: list[FitResult], goal: float, on_average: bool = False, over: str = ""
) -> Verdict:
    """A wrong answer has no speed-up, and must not drop out unseen."""
    verdict = judge(
        subject, results, partial(FitResult.speedup, over=over), goal, on_average=on_average
    )
    if wrong := [result for result in results if not result.reaches(result.ours)]:
        return replace(verdict, met=False, worst=f"not solved: {wrong[0].case.name}")
    return verdict


def _memory_verdict(results: list[MemoryResult], target: str) -> Verdict:
    subject = "extra peak memory"
    if not results:
        return Verdict(subject, target)
    worst = max(results, key=lambda result: result.share / result.allowed_share)
    n_met = sum(result.share < result.allowed_share for result in results)
    measured = f"{n_met} of {len(results)} are"
    worst_case = f"{percent(worst.share)}: {worst.case.name}"
    return Verdict(subject, target, measured, n_met == len(results), worst_case)


def _accuracy_verdict(results: list[FitResult]) -> Verdict:
    subject = "fastreg's gap on its defaults"
    target = " and ".join(f"{gap:.0e} in {dtype}" for dtype, gap in DEFAULT_GAPS.items())
    if not results:
        return Verdict(subject, target)

    def excess(result: FitResult) -> float:
        return result.gap(result.ours) / DEFAULT_GAPS[result.case.dtype]

    worst = max(results, key=excess)
    n_met = sum(excess(result) <= 1 for result in results)
    measured = f"{n_met} of {len(results)} reach it"
    worst_case = f"{worst.gap(worst.ours):.0e}: {worst.case.name}"
    return Verdict(subject, target, measured, n_met == len(results), worst_case)
