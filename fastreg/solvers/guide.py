"""The curvature that a descent has in use, which a path carries from each penalty to the next."""

from typing import NamedTuple

from fastreg.data.rows import Array
from fastreg.problem.objective import Objective, Point

from .curvature.proposal import Curvature
from .planning import Plan, Planner


class Witness(NamedTuple):
    """Curvature that can prove a gap."""

    curvature: Curvature
    subsampling: int
    theta: Array  # where it was built
    gained: float  # the guide's, by then


class Guide:
    """`curvature` steers. `witness` proves: it is the same, or a later one from a subsample."""

    curvature: Curvature
    witness: Witness | None = None

    def __init__(
        self, planner: Planner, objective: Objective, point: Point, plan: Plan | None = None
    ) -> None:
        self.planner, self.gained, self.subsamples_prove = planner, 0.0, True
        self.rebuild(plan or planner.best(), objective, point)

    def rebuild(self, plan: Plan, objective: Objective, point: Point) -> None:
        # The old matrices go before the new ones are made.
        lessons = vars(self).pop("curvature").lessons() if hasattr(self, "curvature") else None
        self.witness = None if plan.n_heavy else self.witness
        self.curvature = self.planner.build(plan, objective, point, lessons)
        self.plan, self.age, self.gained_before, self.built_at = plan, 0.0, self.gained, point.theta
        if self.curvature.can_prove:
            self.witness = Witness(self.curvature, plan.subsampling, point.theta, self.gained)

    def renew_witness(self, plan: Plan, objective: Objective, point: Point) -> Witness:
        """One from all rows steers too."""
        sample = objective.subsampled(plan.subsampling)
        if sample is objective:
            self.rebuild(plan._replace(subsampling=1), objective, point)
            curvature = self.curvature
        else:
            curvature = self.planner.build(plan._replace(subsampling=1), sample, point, None)
        self.witness = Witness(curvature, sample.subsampling, point.theta, self.gained)
        return self.witness

    def spend(self, n_passes: int) -> None:
        self.planner.spent += n_passes * self.plan.step_seconds
        self.age += n_passes * self.plan.step_seconds

    def renewal(self, steps_to_go: float) -> Plan | None:
        gained = self.gained - self.gained_before
        return self.planner.renewal(self.plan, self.age, gained, steps_to_go)
