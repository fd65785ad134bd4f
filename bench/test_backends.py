"""Python loops, NumPy and the kernels, on each kind of call and on a whole training run."""

from collections.abc import Iterator
from dataclasses import replace
from types import ModuleType
from typing import Any

import pytest
from pytest_benchmark.fixture import BenchmarkFixture
from threadpoolctl import threadpool_limits

import fastreg
from bench.environment import THREAD_COUNTS
from bench.kernels.answers import agrees, digest
from bench.kernels.cases import BATCH_SHAPE, loss_case
from bench.kernels.contenders import with_fastreg
from bench.kernels.problems import LOSSES, Case, make_data
from bench.timing import Call, wait_until_idle
from fastreg.reference import loops, vectorized

BACKENDS = {"loops": loops, "NumPy": vectorized, "fastreg": fastreg}
# (dtype, layout, samples, features, classes)
PROBLEMS = [
    ("float64", "C", 200, 10, 3),
    ("float64", "F", 2000, 20, 5),
    ("float32", "C", 20_000, 64, 10),
    ("float64", "F", 200_000, 32, 4),
]
GRADIENTS = [loss_case(loss, *problem) for loss in LOSSES for problem in PROBLEMS]
SMALL, LARGE = PROBLEMS[0][:4], PROBLEMS[2][:4]
N_STEPS = 20
LEARNING_RATE = 0.1
MAX_LOOP_FLOPS = 1e6

TRAINING = f"Training, {N_STEPS} steps"
TASKS = {
    "One gradient": GRADIENTS,
    TRAINING: GRADIENTS,
    "Several outputs": [Case("logistic_loss_grad", *shape, 8) for shape in (SMALL, LARGE)],
    "Many models": [Case("logistic_models", *shape, n_models=32) for shape in (SMALL, LARGE)],
    "A Hessian product": [
        Case(function, *shape, n_classes)
        for function, n_classes in (("logistic_hessp", 1), ("softmax_hessp", 5))
        for shape in (SMALL, LARGE)
    ],
    "The PyTorch head": [Case(f"{name}_head", *LARGE, 10) for name in ("softmax", "logistic")],
    "Narrow dtypes": [
        replace(loss_case("logistic", *LARGE), dtype=dtype)
        for dtype in ("uint8", "float16", "bfloat16")
    ],
    "A sparse batch": [
        Case("logistic_accumulate", "float64", "csr", *BATCH_SHAPE, row_nonzeros=20)
    ],
}

pytestmark = pytest.mark.benchmark(max_time=0.1, min_rounds=3, min_time=2e-4)


def prepare(task: str, backend: ModuleType, case: Case) -> Call:
    data = make_data(case)
    if task != TRAINING:
        return with_fastreg.prepare(case, data, backend=backend)

    def train() -> tuple[Any, ...]:
        w, b, losses = fastreg.gradient_descent(
            getattr(backend, case.function), *data[:4], learning_rate=LEARNING_RATE, n_steps=N_STEPS
        )
        return losses, w, b

    return train


def entries() -> Iterator[Any]:
    for task, case in ((task, case) for task, cases in TASKS.items() for case in cases):
        contenders = [("fastreg", None), *(("NumPy", count) for count in THREAD_COUNTS)]
        if case.flops <= MAX_LOOP_FLOPS and case.layout != "csr":  # it loops over every column
            contenders.append(("loops", None))
        for backend, blas_threads in contenders:
            name = f"{task}-{case.name}-{backend}{blas_threads or ''}".replace(" ", "_")
            yield pytest.param(task, case, backend, blas_threads, id=name)


@pytest.mark.parametrize(("task", "case", "backend", "blas_threads"), list(entries()))
def test_speed(
    benchmark: BenchmarkFixture, task: str, case: Case, backend: str, blas_threads: int | None
) -> None:
    if case.kind == "head":
        pytest.importorskip("torch")
    call = prepare(task, BACKENDS[backend], case)
    witness = prepare(task, vectorized if backend == "fastreg" else fastreg, case)
    with threadpool_limits(1, user_api="blas"):
        assert agrees(digest(call()), digest(witness()), case.real)

    benchmark.group = f"{task}: {case.name}"
    benchmark.extra_info.update(task=task, case=case.name, backend=backend)
    wait_until_idle()
    with threadpool_limits(blas_threads, user_api="blas"):
        benchmark(call)
