"""Python loops, NumPy and the kernels, on one gradient and on a whole training run."""

from collections.abc import Callable, Iterator
from functools import partial
from types import ModuleType
from typing import Any

import pytest
from pytest_benchmark.fixture import BenchmarkFixture
from threadpoolctl import threadpool_limits

import fastreg
from bench.environment import THREAD_COUNTS
from bench.kernels.answers import agrees, digest
from bench.kernels.cases import loss_case
from bench.kernels.problems import LOSSES, Case, make_data
from bench.timing import wait_until_idle
from fastreg.reference import loops, vectorized

BACKENDS = {"loops": loops, "NumPy": vectorized, "fastreg": fastreg}
# (dtype, layout, samples, features, classes)
PROBLEMS = [
    ("float64", "C", 200, 10, 3),
    ("float64", "F", 2000, 20, 5),
    ("float32", "C", 20_000, 64, 10),
    ("float64", "F", 200_000, 32, 4),
]
N_STEPS = 20
LEARNING_RATE = 0.1
MAX_LOOP_FLOPS = 1e6

pytestmark = pytest.mark.benchmark(max_time=0.2, min_rounds=3, min_time=2e-4)


def gradient(backend: ModuleType, case: Case) -> Callable[[], Any]:
    return partial(getattr(backend, case.function), *make_data(case)[:4])


def training(backend: ModuleType, case: Case) -> Callable[[], Any]:
    arguments = (getattr(backend, case.function), *make_data(case)[:4])

    def train() -> tuple[Any, ...]:
        w, b, losses = fastreg.gradient_descent(
            *arguments, learning_rate=LEARNING_RATE, n_steps=N_STEPS
        )
        return losses, w, b

    return train


def entries() -> Iterator[Any]:
    for case in (loss_case(loss, *problem) for loss in LOSSES for problem in PROBLEMS):
        contenders = [("fastreg", None), *(("NumPy", count) for count in THREAD_COUNTS)]
        if case.flops <= MAX_LOOP_FLOPS:
            contenders.append(("loops", None))
        for backend, blas_threads in contenders:
            name = f"{case.name}-{backend}{blas_threads or ''}".replace(" ", "_")
            yield pytest.param(case, backend, blas_threads, id=name)


@pytest.mark.parametrize(("case", "backend", "blas_threads"), list(entries()))
@pytest.mark.parametrize("task", [gradient, training])
def test_speed(
    benchmark: BenchmarkFixture,
    task: Callable[[ModuleType, Case], Callable[[], Any]],
    case: Case,
    backend: str,
    blas_threads: int | None,
) -> None:
    call = task(BACKENDS[backend], case)
    witness = task(vectorized if backend == "fastreg" else fastreg, case)
    with threadpool_limits(1, user_api="blas"):
        assert agrees(digest(call()), digest(witness()), case.dtype)

    label = "One gradient" if task is gradient else f"Training, {N_STEPS} steps"
    benchmark.group = f"{label}: {case.name}"
    benchmark.extra_info.update(task=label, case=case.name, backend=backend)
    wait_until_idle()
    with threadpool_limits(blas_threads, user_api="blas"):
        benchmark(call)
