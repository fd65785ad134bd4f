"""How far a fitted model is from its optimum, found with NumPy and SciPy alone."""

from .firth import firth_gap
from .separation import is_separated
from .verdict import CannotJudge, Verdict, assert_optimal, default_tol, judge, true_gap

__all__ = [
    "CannotJudge",
    "Verdict",
    "assert_optimal",
    "default_tol",
    "firth_gap",
    "is_separated",
    "judge",
    "true_gap",
]
