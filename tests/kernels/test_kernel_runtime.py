"""Importing the package, and choosing an instruction set."""

import platform
from pathlib import Path

import numpy as np
import pytest
from kernel_problems import bits, make_problem

import fastreg
from fastreg.kernels._runtime import use_isa

ISAS = ("avx512", "avx2", "baseline")
PRINT_ISA = """
    try:
        import fastreg
    except Exception as error:
        print("refused:", error)
    else:
        print(fastreg.info()["isa"])
"""


def test_info(isa):
    info = fastreg.info()
    assert info.keys() == {"version", "isa", "available_isas", "n_threads", "compiler"}
    assert info["version"] == fastreg.__version__
    assert info["isa"] == isa
    assert info["available_isas"] in (ISAS, ISAS[1:], ISAS[2:])
    assert info["n_threads"] >= 1
    assert info["compiler"].strip()


@pytest.mark.skipif(
    (platform.system(), platform.machine()) != ("Linux", "x86_64"), reason="reads x86 CPU flags"
)
@pytest.mark.skipif("one lane" in fastreg.info()["compiler"], reason="that build has one set")
def test_available_sets_follow_the_cpu():
    flags = set(Path("/proc/cpuinfo").read_text().split())
    available = fastreg.info()["available_isas"]
    assert ("avx2" in available) == ({"avx2", "fma"} <= flags)
    assert ("avx512" in available) == ({"avx512f", "avx512dq", "avx512vl", "avx512bw"} <= flags)


@pytest.mark.parametrize("environment", [{}, {"FASTREG_ISA": ""}])
def test_the_best_set_is_the_default(run_python, environment):
    assert run_python(PRINT_ISA, **environment) == fastreg.info()["available_isas"][0]


@pytest.mark.parametrize("name", [*ISAS, "avx1024"])
def test_environment_forces_a_set_or_fails_the_import(run_python, name):
    output = run_python(PRINT_ISA, FASTREG_ISA=name)
    if name in fastreg.info()["available_isas"]:
        assert output == name
    else:
        assert output.startswith("refused:")
        assert name in output
        assert "baseline" in output


def test_an_unknown_set_changes_nothing(isa):
    with pytest.raises(ValueError, match="avx1024"):
        use_isa("avx1024")
    assert fastreg.info()["isa"] == isa


@pytest.mark.parametrize("isa", ["baseline"], indirect=True)
def test_each_set_runs_its_own_code(isa):
    # Sums over different numbers of lanes round differently.
    problem = make_problem("logistic", 1000, 100)
    results = []
    for name in fastreg.info()["available_isas"]:
        use_isa(name)
        results.append(tuple(bits(problem.run(X=np.asfortranarray(problem.X)))))
    assert len(set(results)) == len(results)


def test_kernels_load_only_numpy_and_threadpoolctl(run_python):
    code = """
        import sys
        import numpy, threadpoolctl
        before = set(sys.modules)
        import fastreg
        fastreg.logistic_loss_grad([[1.0]], [1], [0.0])
        fastreg.softmax_proba([[1.0]], [[0.0], [1.0]])
        fastreg.softmax([1, 2])
        new = {name for name in set(sys.modules) - before if hasattr(sys.modules[name], "__file__")}
        print(*{name.partition(".")[0] for name in new} - sys.stdlib_module_names - {"numpy"})
    """
    assert run_python(code) == "fastreg"


def test_a_call_leaves_subnormal_arithmetic_on(isa):
    problem = make_problem("logistic")
    problem.run()
    with pytest.raises(ValueError, match="NaN"):
        problem.run(X=problem.X * np.nan)
    assert (np.array([1], np.uint64).view(np.float64) * 2).view(np.uint64) == 2
