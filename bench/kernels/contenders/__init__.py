"""Who is timed. Each `with_*` module offers `prepare(case, data, n_threads)`.

It converts the data to the library's own format, allocates what can be reused, and returns the
call to time, or None if the library has no such call. A peer's loss is safe from overflow like
fastreg's, but checks no input.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from bench.contenders import Library
from bench.environment import THREAD_COUNTS
from bench.kernels.problems import Case

DEFAULT_THREADS = 0  # Leave the choice to the library.
FEW_COLUMNS = 1 << 12


@dataclass(frozen=True)
class Contender(Library):
    """One library in one process. Its time is the best over all its processes and thread counts."""

    thread_counts: tuple[int, ...] = THREAD_COUNTS
    aligns_arrays: bool = False
    module: str = ""  # after `with_`, if that is not the library
    function: str = "prepare"
    instead: Callable[[Case], Case] | None = None  # a yardstick is fastreg on a simpler case


def one_gradient(case: Case) -> Case:
    return replace(case, function=f"{case.model}_loss_grad", n_models=1)


def in_float32(case: Case) -> Case:
    return replace(case, dtype="float32")


def on_few_columns(case: Case) -> Case:
    return replace(case, n_features=FEW_COLUMNS)


FASTREG = Contender("fastreg", "fastreg", (DEFAULT_THREADS,))
ONE_GRADIENT = replace(FASTREG, name="fastreg, one gradient", instead=one_gradient)
FLOAT32 = replace(FASTREG, name="fastreg, float32 X", instead=in_float32)
NARROW_MODEL = replace(FASTREG, name=f"fastreg, {FEW_COLUMNS:,} columns", instead=on_few_columns)
NUMPY = Contender("NumPy", "numpy")
SCIPY = Contender("SciPy", "scipy")
SKLEARN = Contender("scikit-learn", "sklearn", package="scikit-learn")
TORCH = Contender("PyTorch", "torch", aligns_arrays=True)
AUTOGRAD = replace(TORCH, module="autograd")
CHUNKED_AUTOGRAD = replace(AUTOGRAD, name="PyTorch, chunked", function="prepare_chunked")
NUMBA = Contender("Numba", "numba")
# XLA sizes its pool once, so each thread count needs a process.
JAX = tuple(
    Contender("JAX", "jax", (count,), variables={"PJRT_NPROC": str(count)}, aligns_arrays=True)
    for count in THREAD_COUNTS
)


def avx2_variables() -> dict[str, str]:
    """The environment that holds fastreg, NumPy and OpenBLAS to AVX2."""
    found = np.show_config(mode="dicts")["SIMD Extensions"].get("found", [])
    return {
        "FASTREG_ISA": "avx2",
        "NPY_DISABLE_CPU_FEATURES": " ".join(filter(is_avx512, found)),
        "OPENBLAS_CORETYPE": "Haswell",
    }


def is_avx512(numpy_feature: str) -> bool:
    return numpy_feature.startswith(("AVX512", "X86_V4"))
