"""The kernels' targets, and whether a run meets them."""

from bench.kernels.contenders import FLOAT32, ONE_GRADIENT
from bench.kernels.results import Result, Run
from bench.markdown import duration, percent
from bench.shapes import LAYOUT_NAMES
from bench.verdicts import Verdict, judge

LIBRARIES = ("NumPy", "scikit-learn", "PyTorch", "JAX")
TIMING_NOISE = 0.03
# Two threads can scale only if one takes far longer than waking a thread, and than reading X.
COMPUTE_BOUND_SECONDS = 1e-3
COMPUTE_BOUND_READS = 4
MEMORY_SLACK_BYTES = 256 << 10  # Thread stacks and allocator arenas vary by a few pages.


def verdicts(run: Run) -> list[Verdict]:
    def group(name: str) -> list[Result]:
        return run.groups.get(name, [])

    activations = "activations and `*_proba`, against"
    return [
        *_dense_verdicts(run, group("dense")),
        judge(
            "share of the machine's limit: softmax, 3 to 20 classes, X beyond the cache",
            group("classes"),
            lambda r: r.share_of_limit(run.limits),
            0.7,
            on_average=True,
            show=percent,
        ),
        judge(
            "share of read bandwidth: column-major logistic, 32 to 5,000 features",
            group("columns"),
            lambda r: r.share_of_bandwidth(run.limits),
            0.8,
            on_average=True,
            floor=0.7,
            show=percent,
        ),
        *_narrow_verdicts(group("narrow")),
        *_objective_verdicts(group("models"), group("hessp")),
        judge(
            "the PyTorch head, against the faster of PyTorch's two forms",
            group("head"),
            Result.speedup,
            2,
            on_average=True,
            floor=1.3,
        ),
        judge(
            "a 256-row CSR batch with `accumulate`, on 2²² columns",
            group("batch"),
            lambda r: r.seconds("fastreg"),
            1e-4,
            at_most=True,
            show=duration,
        ),
        judge("CSR, against SciPy products", group("csr"), Result.speedup, 3),
        judge("one call on 100 x 10, against NumPy", group("small"), Result.speedup, 5),
        judge(f"{activations} SciPy", group("activations"), lambda r: r.speedup("SciPy"), 4),
        judge(f"{activations} PyTorch", group("activations"), lambda r: r.speedup("PyTorch"), 1),
        judge("AVX2, against NumPy on AVX2", group("avx2"), Result.speedup, 2.5, on_average=True),
        *_thread_verdicts(run, group("threads")),
        _memory_verdict(group("memory")),
    ]


def _dense_verdicts(run: Run, dense: list[Result]) -> list[Verdict]:
    limits = run.limits

    def against_libraries(result: Result) -> float:
        return result.speedup(*LIBRARIES)

    wide = [r for r in dense if r.case.n_features > 500 or r.case.n_classes > 50]
    streamed = [
        r
        for r in dense
        if r.case.model != "softmax"
        and r.case.n_bytes > limits.cache_bytes
        and r.case.n_features >= 32
    ]
    return [
        judge(
            "share of the machine's limit: dense X beyond the cache, or 50 classes or more",
            [r for r in dense if r.case.n_bytes > limits.cache_bytes or r.case.n_classes >= 50],
            lambda r: r.share_of_limit(limits),
            0.7,
            on_average=True,
            show=percent,
        ),
        judge("dense, against the fused Numba loop", dense, lambda r: r.speedup("Numba"), 1),
        judge(
            f"dense, against the fastest of {', '.join(LIBRARIES)}",
            [r for r in dense if r not in wide],
            against_libraries,
            2,
        ),
        judge("the same with over 500 features or 50 classes", wide, against_libraries, 1.5),
        *(
            judge(
                f"share of read bandwidth: logistic and squared, {LAYOUT_NAMES[layout]} X "
                "beyond the cache, 32 features or more",
                [r for r in streamed if r.case.layout == layout],
                lambda r: r.share_of_bandwidth(limits),
                0.8,
                show=percent,
            )
            for layout in ("C", "F")
        ),
        judge(
            "share of the FMA rate: softmax, 50 classes or more",
            [r for r in dense if r.case.n_classes >= 50],
            lambda r: limits.fma_seconds(r.case) / r.seconds("fastreg"),
            0.7,
            show=percent,
        ),
    ]


def _narrow_verdicts(results: list[Result]) -> list[Verdict]:
    return [
        judge(
            f"{' and '.join(dtypes)} X beyond the cache, against fastreg on float32",
            [r for r in results if r.case.dtype in dtypes],
            lambda r: r.speedup(FLOAT32.name),
            goal,
        )
        for dtypes, goal in {("uint8",): 2.5, ("float16", "bfloat16"): 1.6}.items()
    ]


def _objective_verdicts(models: list[Result], hessp: list[Result]) -> list[Verdict]:
    return [
        judge(
            "32 or more logistic models on X beyond the cache, against separate calls",
            models,
            lambda r: r.case.n_models * r.speedup(ONE_GRADIENT.name),
            6,
        ),
        judge(
            "the same up to 100 features, against batched PyTorch or NumPy",
            [r for r in models if r.case.n_features <= 100],
            Result.speedup,
            3,
        ),
        judge(
            "`hessp`, in times of one gradient",
            hessp,
            lambda r: 1 / r.speedup(ONE_GRADIENT.name),
            1.3,
            at_most=True,
        ),
        judge("`hessp`, against NumPy", hessp, lambda r: r.speedup("NumPy"), 2.5, on_average=True),
    ]


def _thread_verdicts(run: Run, results: list[Result]) -> list[Verdict]:
    compute_bound = [
        r
        for r in results
        if r.seconds_on(1)
        >= max(COMPUTE_BOUND_SECONDS, COMPUTE_BOUND_READS * run.limits.read_seconds(r.case))
    ]
    return [
        judge(
            f"2 threads against 1, compute-bound (1 thread takes {COMPUTE_BOUND_SECONDS * 1e3:g} "
            f"ms or more, and {COMPUTE_BOUND_READS} times as long as reading X)",
            compute_bound,
            lambda r: r.thread_speedup,
            1.8,
        ),
        judge(
            f"2 threads against 1, never slower (within {percent(TIMING_NOISE)} of timing noise)",
            results,
            lambda r: r.thread_speedup,
            1 - TIMING_NOISE,
        ),
    ]


def _memory_verdict(results: list[Result]) -> Verdict:
    subject, target = "memory beyond inputs and outputs", "independent of the number of samples"
    growths = [
        (large.extra_bytes - small.extra_bytes, large.case.name)
        for small in results
        for large in results
        if (small.case.function, small.case.layout) == (large.case.function, large.case.layout)
        and small.case.n_samples < large.case.n_samples
    ]
    if not growths:
        return Verdict(subject, target)
    growth, name = max(growths)
    measured = f"at most {max(result.extra_bytes for result in results) >> 10} KiB"
    worst = f"grows by {growth >> 10} KiB: {name}"
    return Verdict(subject, target, measured, growth <= MEMORY_SLACK_BYTES, worst)
