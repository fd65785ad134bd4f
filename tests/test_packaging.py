"""Each way to distribute the package installs, and runs outside the checkout.

Run with `python -m pytest -m packaging`. It needs a package index, and compiles twice, without
optimisation: every other test runs on the optimised build.
"""

import json
import math
import os
import platform
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import zipfile
from pathlib import Path

import pytest

import fastreg
from tests.outside_module import build_outside_module

pytestmark = pytest.mark.packaging

CHECKOUT = Path(__file__).parents[1]
PROBE = """
import json
import fastreg
from fastreg.reference import vectorized

problem = [[1.0, 2.0], [3.0, 4.0]], [0.0, 1.0], [0.5, -0.25]
model = fastreg.LinearRegression().fit([[0.0], [1.0], [2.0]], [1.0, 3.0, 5.0])
print(json.dumps({
    "file": fastreg.__file__,
    "isas": fastreg.info()["available_isas"],
    "dw": fastreg.logistic_loss_grad(*problem).dw.tolist(),
    "expected_dw": vectorized.logistic_loss_grad(*problem).dw.tolist(),
    "line": [model.coef_[0], model.intercept_],
}))
"""
OUTSIDE_PROBE = """
import numpy, restarts
print(*restarts.descend([[1.0], [2.0]], [0, 1], numpy.zeros((1, 1)), 0.1, 1))
"""


def run(*command, cwd):
    # Inherited settings could point Python, or git, back at the checkout.
    env = {k: v for k, v in os.environ.items() if not k.startswith(("PYTHONPATH", "GIT_"))}
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module", autouse=True)
def unoptimised(tmp_path_factory):
    """The flag must follow setup.py's, which CFLAGS would not."""
    compiler = tmp_path_factory.mktemp("compiler") / "cc"
    usual = os.environ.get("CC") or sysconfig.get_config_var("CC")
    compiler.write_text(f'#!/bin/sh\nexec {usual} "$@" -O0\n')
    compiler.chmod(0o755)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CC", shlex.quote(str(compiler)))
        yield


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    """The working tree without build products, which could hide a file missing from the sdist."""
    if not (CHECKOUT / ".git").exists():
        pytest.skip("needs a git checkout")
    folder = tmp_path_factory.mktemp("sources")
    names = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=CHECKOUT)
    for name in names.split("\0"):
        if (CHECKOUT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, folder / name)
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
    run("git", "init", cwd=folder)
    run("git", "add", ".", cwd=folder)
    run("git", *identity, "commit", "--no-gpg-sign", "-m", "Snapshot", cwd=folder)
    return folder


@pytest.fixture(scope="module")
def sdist(sources, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--sdist", "--outdir", folder, sources, cwd=folder)
    (built,) = folder.glob("*.tar.gz")
    return built


@pytest.fixture(scope="module")
def wheel(sdist):
    """pip installs an sdist by building this very wheel from it, so one build covers both."""
    folder = sdist.parent
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", sdist, cwd=folder)
    (built,) = folder.glob("*.whl")
    return built


@pytest.fixture
def git_url(sources):
    return f"git+{sources.as_uri()}"


# pip builds a git URL as it does the sdist, from the same files.
@pytest.mark.parametrize("distribution", ["wheel", pytest.param("git_url", marks=pytest.mark.slow)])
def test_installs_and_runs_with_only_its_own_dependencies(distribution, request, tmp_path):
    run(sys.executable, "-m", "venv", "venv", cwd=tmp_path)
    python = tmp_path / "venv" / "bin" / "python"
    run(python, "-m", "pip", "install", request.getfixturevalue(distribution), cwd=tmp_path)

    found = json.loads(run(python, "-c", PROBE, cwd=tmp_path))

    assert Path(found["file"]).is_relative_to(tmp_path / "venv")
    assert tuple(found["isas"]) == fastreg.info()["available_isas"]
    assert found["dw"] == pytest.approx(found["expected_dw"], rel=1e-13)
    assert found["line"] == pytest.approx([2, 1], rel=1e-13)

    if distribution == "wheel":  # and someone else's extension builds on what was installed
        run(python, "-m", "pip", "install", "Cython", "setuptools", cwd=tmp_path)
        build_outside_module(tmp_path, python)
        loss = run(python, "-c", OUTSIDE_PROBE, cwd=tmp_path)
        assert float(loss) == pytest.approx(math.log(2), rel=1e-13)


def test_sdist_holds_the_sources_and_nothing_built(sdist, sources):
    with tarfile.open(sdist) as archive:
        names = {file.name.partition("/")[2] for file in archive if file.isfile()}
    made = {name for name in names if name.startswith(("PKG-INFO", "setup.cfg", "fastreg.egg"))}
    tracked = run("git", "ls-files", cwd=sources).splitlines()
    assert names - made == {name for name in tracked if not name.startswith(".")}


def test_wheel_holds_every_module_and_one_native_source(wheel, sources):
    names = [name for name in zipfile.ZipFile(wheel).namelist() if name.startswith("fastreg/")]
    tracked = run("git", "ls-files", "fastreg", cwd=sources).splitlines()
    extension = sysconfig.get_config_var("EXT_SUFFIX")
    expected = [name.replace(".pyx", extension) for name in tracked if not name.endswith(".pxd")]
    assert sorted(names) == sorted([*expected, "fastreg/cython_kernels.pxd"])


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="manylinux is for glibc")
def test_wheel_needs_only_the_c_library(wheel):
    report = run(sys.executable, "-m", "auditwheel", "show", wheel, cwd=wheel.parent)
    assert 'consistent with the following platform tag: "manylinux_' in " ".join(report.split())


def test_wheel_is_typed(wheel):
    names = set(zipfile.ZipFile(wheel).namelist())
    stubs = {name.partition(".")[0] + ".pyi" for name in names if name.endswith(".so")}
    assert stubs
    assert {"fastreg/py.typed", *stubs} <= names


def test_wheel_holds_only_the_package(wheel):
    folders = {name.partition("/")[0] for name in zipfile.ZipFile(wheel).namelist()}
    assert folders == {"fastreg", f"fastreg-{fastreg.__version__}.dist-info"}
