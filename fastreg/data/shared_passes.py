"""Makes the passes of several models over one X in memory as a single pass."""

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fastreg.kernels._reductions import sum_for_models

from .rows import Array, Sums

if TYPE_CHECKING:
    from .samples import Samples

# In the order of their turns. Proofs, subsamples and small groups go first, so that all the models
# meet at their full gradients.
SHARED_SUMMANDS = ("dual_step", "anchored_dual_step", "gradient")


class Pass(NamedTuple):
    """The arguments of `Samples.sum`."""

    part: "Samples"
    summand: str
    loss: str
    coef: Array
    intercept: Array
    centre: Array | None
    subsampling: int = 1

    def kind(self) -> Hashable:
        """Passes of one kind can be made together."""
        part, centre = self.part, None if self.centre is None else self.centre.tobytes()
        of_rows = id(part.matrix), id(part.offset), part.y.ndim > 1 and id(part.y)
        of_model = self.summand, self.loss, self.coef.shape, self.coef.dtype
        return of_rows, of_model, centre, self.subsampling, part.weight is None


def first_group(passes: Sequence[Pass]) -> dict[int, Sums | None]:
    """The sums of the passes that go first, by their places. None: make that one alone."""
    kinds = [each.kind() for each in passes]
    turns = [(SHARED_SUMMANDS.index(each.summand), -each.subsampling) for each in passes]
    first = min(range(len(passes)), key=lambda k: (turns[k], kinds.count(kinds[k])))
    places = [k for k, kind in enumerate(kinds) if kind == kinds[first]]
    found = sum_together([passes[k] for k in places]) if len(places) > 1 else None
    return dict(zip(places, found, strict=True)) if found else dict.fromkeys(places)


def sum_together(passes: Sequence[Pass]) -> list[Sums] | None:
    """Of one kind. None if the pass met trouble, which one that is made alone can name."""
    _, summand, loss, _, _, centre, subsampling = passes[0]
    members, _, _, coefs, intercepts, *_ = zip(*passes, strict=True)
    given = np.array(coefs), np.array(intercepts), centre, subsampling
    if not (found := sum_for_members(members, summand, loss, *given)):
        return None
    losses, counts, for_coef, for_intercept = found
    totals = [each.total_weight for each in members] if summand == "gradient" else counts.tolist()
    return list(map(Sums, losses.tolist(), totals, for_coef, for_intercept))


def sum_for_members(
    members: Sequence["Samples"],
    summand: str,
    loss: str,
    coef: Array,
    intercept: Array,
    centre: Array | None = None,
    subsampling: int = 1,
) -> tuple[Array, Array, Array, Array] | None:
    """As `sum_for_models`. The members differ only in labels and weights; one may serve for all."""
    first = members[0]
    labels, weights = ([getattr(each, name) for each in members] for name in ("y", "weight"))
    data = first.matrix.operand, _one_if_same(labels), _one_if_same(weights), first.offset
    given = centre, subsampling, first.n_threads, first.scratch
    return sum_for_models(summand, loss, *data, coef, intercept, *given)


def _one_if_same(vectors: list[Any]) -> list[Any]:
    return vectors[:1] if all(each is vectors[0] for each in vectors) else vectors
