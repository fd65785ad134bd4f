"""The cases of the peer benchmark, in groups, and who runs in each."""

import itertools
import math
import random
from dataclasses import dataclass, replace

from bench.kernels.contenders import (
    AUTOGRAD,
    CHUNKED_AUTOGRAD,
    FASTREG,
    FLOAT32,
    JAX,
    NARROW_MODEL,
    NUMBA,
    NUMPY,
    ONE_GRADIENT,
    SCIPY,
    SKLEARN,
    TORCH,
    Contender,
    avx2_variables,
)
from bench.kernels.problems import LOSSES, Case
from bench.shapes import DENSE_FORMATS, nearby

DTYPES = ("float32", "float64")
SMALL_CALL = (100, 10)
FEW_CLASSES = 20
CLASS_LIMITS = (FEW_CLASSES, 1000, 32_000)  # A seed moves no case out of its target's range.

# (samples, features[, classes]) in float64. The shapes of a line go to the four dense formats in
# turn; past the first line float32 gets twice the samples, for the same bytes.
VECTOR_SHAPES: list[list[tuple[int, ...]]] = [
    [SMALL_CALL, (1000, 4), (569, 30), (2048, 16)],
    [(50_000, 8), (20_000, 21), (8192, 64), (2000, 300)],
    [(500_000, 4), (32_561, 50), (16_384, 128), (1000, 2000)],
    [(2_000_000, 8), (1_500_000, 13), (1_048_576, 16), (800_000, 24)],
    [(1_000_000, 32), (600_000, 48), (300_000, 101), (131_072, 256)],
    [(60_000, 500), (125_000, 1000), (16_384, 2048), (10_000, 5000)],
]
SOFTMAX_SHAPES: list[list[tuple[int, ...]]] = [
    [(*SMALL_CALL, 3), (1000, 4, 3), (500, 30, 5), (1797, 64, 10)],
    [(20_000, 16, 26), (58_000, 9, 7), (10_000, 100, 4), (2500, 784, 10)],
    [(1_000_000, 8, 3), (400_000, 32, 5), (300_000, 54, 7), (131_072, 128, 10)],
    [(40_000, 384, 10), (8000, 2000, 8), (3000, 5000, 20), (250_000, 500, 3)],
    [(10_000, 256, 100), (20_000, 64, 50), (8192, 512, 64), (20_000, 20, 100)],
    [(3000, 128, 1000), (1000, 1000, 300), (5000, 32, 500), (4000, 300, 200)],
]
# (samples, features, non-zeros per row, classes for softmax)
SPARSE_SHAPES = [(32_561, 108, 14, 3), (100_000, 60_000, 40, 5), (15_000, 30_000, 100, 20)]
ACTIVATION_SHAPES = [(1000, 10), (100_000, 10), (4000, 1000)]
PROBA_SHAPES = [(1000, 10, 3), (200_000, 8, 5), (50_000, 64, 10), (10_000, 256, 100)]

# These get their samples from the size of X, which is beyond the cache: (features[, outputs]).
STREAMED_BYTES = 200e6
FEW_CLASS_SHAPES = [(8, 3), (32, 3), (500, 3), (20, 5), (100, 5), (54, 7), (128, 10), (50, 20)]
COLUMN_COUNTS = [32, 50, 101, 256, 500, 1000, 2000, 5000]
MODEL_SHAPES = [
    (20, 32),
    (48, 64),
    (100, 32),
    (64, 128),
    (100, 64),
    (50, 32),
    (384, 32),
    (1000, 64),
]
NARROW_COLUMN_COUNTS = [32, 128, 784]
HESSP_SHAPES = [(8, 3), (50, 5), (128, 10), (1000, 4)]  # also taken at a size within the cache
# (rows, features, classes)
SOFTMAX_HEADS = [
    (256, 512, 10),
    (256, 768, 32_000),
    (1024, 256, 100),
    (2048, 256, 32_000),
    (4096, 128, 10),
    (4096, 512, 1000),
    (8192, 128, 8000),
    (16_384, 64, 100),
    (65_000, 64, 10),
    (65_000, 256, 50),
]
SIGMOID_HEADS = [(256, 384, 200), (4096, 256, 1000), (65_000, 64, 10)]
BATCH_SHAPE = (256, 1 << 22)


@dataclass(frozen=True)
class Group:
    title: str
    cases: list[Case]
    contenders: list[Contender]


def make_groups(seed: int) -> dict[str, Group]:
    """Seed 0 gives the shapes above. Any other moves them, and deals them to other formats."""
    rng = random.Random(seed)

    def moved(cases: list[Case]) -> list[Case]:
        return [jitter(case, rng) for case in cases] if seed else cases

    dense = moved(dense_cases(seed))
    held_to_avx2 = [replace(one, variables=avx2_variables()) for one in (FASTREG, NUMPY)]
    by_threads = [replace(FASTREG, thread_counts=(1, 2))]
    dense_peers = [NUMPY, SKLEARN, TORCH, *JAX, NUMBA]
    heads = [replace(FASTREG, aligns_arrays=True), AUTOGRAD, CHUNKED_AUTOGRAD]
    return {
        "dense": Group("Dense", dense, [FASTREG, *dense_peers]),
        "csr": Group("CSR", moved(sparse_cases()), [FASTREG, SCIPY]),
        "small": Group("One small call", small_cases(), [FASTREG, NUMPY]),
        "activations": Group("Activations", moved(activation_cases()), [FASTREG, SCIPY, TORCH]),
        "avx2": Group("AVX2 forced", dense[::3], held_to_avx2),
        "threads": Group("Two threads", moved(thread_cases()), by_threads),
        "memory": Group("Memory", memory_cases(), [FASTREG]),
        "classes": Group("Softmax with few classes", moved(few_class_cases()), [FASTREG]),
        "columns": Group("Column-major logistic", moved(column_cases()), [FASTREG]),
        "narrow": Group("Narrow dtypes", moved(narrow_cases()), [FASTREG, FLOAT32, NUMPY, NUMBA]),
        "models": Group("Many models", moved(model_cases()), [FASTREG, ONE_GRADIENT, NUMPY, TORCH]),
        "hessp": Group(
            "Hessian products", moved(hessp_cases()), [FASTREG, ONE_GRADIENT, NUMPY, SKLEARN]
        ),
        "head": Group("The PyTorch head", moved(head_cases()), heads),
        "batch": Group("A sparse batch", batch_cases(), [FASTREG, NARROW_MODEL, SCIPY]),
    }


def jitter(case: Case, rng: random.Random) -> Case:
    """A shape nearby, of about the same bytes. A power-of-two sample count stays: it aliases."""
    if (case.n_samples, case.n_features) == SMALL_CALL:
        return case
    n_features = max(4, nearby(case.n_features, rng))
    n_samples = case.n_samples
    if n_samples.bit_count() > 1:
        n_samples = nearby(n_samples * case.n_features / n_features, rng)
    n_classes = case.n_classes
    if n_classes > 1:
        most = next(limit for limit in CLASS_LIMITS if n_classes <= limit)
        n_classes = min(max(3, nearby(n_classes, rng)), most)
    return replace(case, n_samples=n_samples, n_features=n_features, n_classes=n_classes)


def loss_case(
    loss: str, dtype: str, layout: str, n_samples: int, n_features: int, n_classes: int = 1
) -> Case:
    """The classes count for softmax only."""
    n_classes = n_classes if loss == "softmax" else 1
    return Case(f"{loss}_loss_grad", dtype, layout, n_samples, n_features, n_classes)


def dense_cases(seed: int) -> list[Case]:
    cases = []
    for turn, loss in enumerate(LOSSES, seed):
        for line, shapes in enumerate(SOFTMAX_SHAPES if loss == "softmax" else VECTOR_SHAPES):
            for place, (n_samples, *rest) in enumerate(shapes):
                dtype, layout = DENSE_FORMATS[(turn + line + place) % len(DENSE_FORMATS)]
                n_samples *= 2 if dtype == "float32" and line else 1
                case = loss_case(loss, dtype, layout, n_samples, *rest)
                cases.append(replace(case, weighted=(turn + line + 2 * place) % 3 == 0))
    return cases


def sized_case(
    function: str,
    form: tuple[str, str],
    n_features: int,
    n_bytes: float = STREAMED_BYTES,
    **fields: int,
) -> Case:
    one_row = Case(function, *form, 1, n_features, **fields)
    return replace(one_row, n_samples=round(n_bytes / one_row.n_bytes))


def few_class_cases() -> list[Case]:
    return [
        sized_case("softmax_loss_grad", (DTYPES[(line + place) % 2], layout), d, n_classes=k)
        for place, layout in enumerate("FC")
        for line, (d, k) in enumerate(FEW_CLASS_SHAPES)
    ]


def column_cases() -> list[Case]:
    return [
        sized_case("logistic_loss_grad", (dtype, "F"), n_features)
        for n_features, dtype in itertools.product(COLUMN_COUNTS, DTYPES)
    ]


def narrow_cases() -> list[Case]:
    """Every dtype gets the same shapes, at which even uint8 is beyond the cache."""
    return [
        replace(
            sized_case("logistic_loss_grad", ("uint8", layout), d, STREAMED_BYTES / 2), dtype=dtype
        )
        for dtype in ("uint8", "float16", "bfloat16")
        for layout, d in itertools.product("CF", NARROW_COLUMN_COUNTS)
    ]


def model_cases() -> list[Case]:
    """X is half the usual size, since the peers hold three arrays of samples x models."""
    return [
        sized_case("logistic_models", form, d, STREAMED_BYTES / 2, n_models=n_models)
        for form, (d, n_models) in zip(itertools.cycle(DENSE_FORMATS), MODEL_SHAPES)
    ]


def hessp_cases() -> list[Case]:
    series = [("logistic", 1e6), ("logistic", STREAMED_BYTES), ("softmax", 1e6)]
    series += [("softmax", STREAMED_BYTES), ("squared", STREAMED_BYTES)]
    return [
        sized_case(
            f"{loss}_hessp",
            DENSE_FORMATS[(turn + place) % len(DENSE_FORMATS)],
            d,
            n_bytes,
            n_classes=k if loss == "softmax" else 1,
        )
        for turn, (loss, n_bytes) in enumerate(series)
        for place, (d, k) in enumerate(HESSP_SHAPES)
    ]


def head_cases() -> list[Case]:
    heads = {"softmax_head": SOFTMAX_HEADS, "logistic_head": SIGMOID_HEADS}
    return [Case(name, "float32", "C", *shape) for name in heads for shape in heads[name]]


def batch_cases() -> list[Case]:
    return [
        Case(f"{loss}_accumulate", dtype, "csr", *BATCH_SHAPE, row_nonzeros=row_nonzeros)
        for (loss, row_nonzeros), dtype in itertools.product(
            [("logistic", 20), ("logistic", 40), ("squared", 20)], DTYPES
        )
    ]


def sparse_cases() -> list[Case]:
    return [
        replace(
            loss_case(loss, dtype, "csr", n_samples, n_features, n_classes),
            row_nonzeros=row_nonzeros,
            weighted=index % 4 == 3,
        )
        for index, (loss, dtype, (n_samples, n_features, row_nonzeros, n_classes)) in enumerate(
            itertools.product(LOSSES, DTYPES, SPARSE_SHAPES)
        )
    ]


def small_cases() -> list[Case]:
    return [loss_case(loss, *form, *SMALL_CALL, 3) for loss in LOSSES for form in DENSE_FORMATS]


def activation_cases() -> list[Case]:
    functions = ("sigmoid", "log_sigmoid", "softmax", "log_softmax")
    cases = [
        Case(function, dtype, "C", *shape)
        for function, dtype, shape in itertools.product(functions, DTYPES, ACTIVATION_SHAPES)
    ]
    for shape, form, other_form in zip(
        PROBA_SHAPES, DENSE_FORMATS, reversed(DENSE_FORMATS), strict=True
    ):
        for dtype, layout in (form, other_form):
            cases.append(Case("logistic_proba", dtype, layout, *shape[:2]))
            cases.append(Case("softmax_proba", dtype, layout, *shape))
    return cases


def thread_cases() -> list[Case]:
    series = [
        (("logistic", "float64", "C"), (8,), 1_000_000),
        (("squared", "float32", "F"), (64,), 1_000_000),
        (("softmax", "float32", "C"), (32, 10), 300_000),
        (("softmax", "float64", "F"), (256, 100), 30_000),
    ]
    return [
        loss_case(*kind, round(100 * math.sqrt(10) ** step), *rest)
        for kind, rest, most_samples in series
        for step in range(round(2 * math.log10(most_samples / 100)) + 1)
    ]


def memory_cases() -> list[Case]:
    return [
        replace(
            loss_case(loss, "float32", layout, n_samples, 8, 5),
            row_nonzeros=2 if layout == "csr" else 0,
            weighted=True,
        )
        for loss, layout in itertools.product(LOSSES, ("C", "F", "csr"))
        for n_samples in (500_000, 4_000_000)
    ]
