"""Seeded stress tests. pytest runs a slice of each, and `python -m tests.stress` runs them all."""

import sys
from pathlib import Path

# Where pytest, too, finds the helpers of the other tests.
sys.path += [str(Path(__file__).parents[1] / name) for name in ("kernels", "solvers")]
