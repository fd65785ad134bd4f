"""Another checkout of fastreg, built in place at $FASTREG_EARLIER. A frame is encoded for it."""

import importlib
import os
import sys

from bench.fits.contenders import Rank, Solver
from bench.fits.task import Task

sys.path.insert(0, os.environ["FASTREG_EARLIER"])
prepare = importlib.import_module("bench.fits.contenders.with_fastreg").prepare


def solvers(task: Task) -> list[Solver]:
    return [Solver("defaults", None, Rank.FAVOURITE)]
