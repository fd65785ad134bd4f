"""Fixtures and settings shared by all tests."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import fastreg
from tests.clusters import no_cluster_outlives_a_test  # noqa: F401
from tests.input_guard import guard_public_names
from tests.sampling import all_pairs

guard_public_names()

# The `isa` fixture holds no state of an example, so examples may share it.
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--all-pairs", action="store_true", help="run a sample of each test's cases")


@pytest.hookimpl(tryfirst=True)  # before tests are selected by their markers
def pytest_collection_modifyitems(config, items):
    sweeps = [item for item in items if item.get_closest_marker("all_pairs")]
    for item in set(sweeps).difference(all_pairs(sweeps)):
        item.add_marker("slow")
    if config.getoption("--all-pairs"):
        items[:] = all_pairs(items)


@pytest.fixture(params=["avx512", "avx2", "baseline"])
def isa(request):
    """Run the test on each instruction set that this CPU has."""
    before = fastreg.info()
    if request.param not in before["available_isas"]:
        pytest.skip(f"this CPU has no {request.param}")
    fastreg.kernels._runtime.use_isa(request.param)
    yield request.param
    fastreg.kernels._runtime.use_isa(before["isa"])


@pytest.fixture(scope="session")
def data_dir():
    """The folder of real data sets, which are not part of the repository."""
    if not os.environ.get("FASTREG_DATA"):
        pytest.skip("FASTREG_DATA is not set")
    return Path(os.environ["FASTREG_DATA"])


@pytest.fixture(scope="session")
def run_python():
    """Run code in a fresh interpreter that imports the fastreg under test; return its output."""
    package_parent = Path(fastreg.__file__).parents[1]
    settings_under_test = {"FASTREG_ISA", "OMP_NUM_THREADS"}
    inherited = {key: os.environ[key] for key in os.environ.keys() - settings_under_test}

    def run(code, **environment):
        process = subprocess.run(
            [sys.executable, "-c", textwrap.dedent(code)],
            cwd=package_parent,
            env=inherited | environment,
            capture_output=True,
            text=True,
            timeout=60,
        )
        assert process.returncode == 0, process.stderr
        return process.stdout.strip()

    return run
