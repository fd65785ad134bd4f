"""Builds the manual's Cython examples as someone else's extension, `restarts`."""

import os
import re
import subprocess
import sys
from pathlib import Path

TESTS = Path(__file__).parent


def build_outside_module(folder, python=sys.executable):
    """Cython finds fastreg in `folder`, or else where `python` has it installed."""
    page = (TESTS.parent / "docs" / "compiled-code.md").read_text(encoding="utf-8")
    examples = re.findall(r"^```cython\n(.*?)^```", page, re.DOTALL | re.MULTILINE)
    source = "\n".join([*examples, (TESTS / "foreign_threads.pyx").read_text(encoding="utf-8")])
    (folder / "restarts.pyx").write_text(source, encoding="utf-8")
    openmp = "-fopenmp" if sys.platform == "linux" else ""  # Apple's compiler has none
    done = subprocess.run(
        [python, "-m", "Cython.Build.Cythonize", "-i", "restarts.pyx"],
        cwd=folder,
        env=os.environ | {"CFLAGS": f"-O0 -g0 {openmp}", "LDFLAGS": openmp, "PYTHONPATH": ""},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
