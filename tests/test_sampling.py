"""The sample that the sanitizers run leaves out no test, kernel or pair of values."""

from itertools import combinations, product
from types import SimpleNamespace

from tests.sampling import all_pairs

AXES = {"isa": "abc", "dtype": [float, int], "layout": "rcs", "loss": "lms", "shape": [[1], [2]]}


class Item:
    def __init__(self, name, **params):
        self.nodeid = name + (f"[{params}]" if params else "")
        if params:
            self.callspec = SimpleNamespace(params=params)


def sweep(name):
    return [Item(name, **dict(zip(AXES, case, strict=True))) for case in product(*AXES.values())]


def values_of(items, names):
    return {str([item.callspec.params[name] for name in names]) for item in items}


def test_a_sweep_keeps_every_kernel_and_pair():
    kept = all_pairs(items := sweep("test"))
    assert len(kept) < len(items) / 5
    for names in [("isa", "dtype", "layout"), *combinations(AXES, 2)]:
        assert values_of(kept, names) == values_of(items, names)


def test_each_test_is_sampled_on_its_own():
    whole = [Item("plain"), Item("other"), *(Item("seeded", seed=seed) for seed in range(5))]
    kept = all_pairs([*whole, *sweep("first"), *sweep("second")])
    assert kept[:7] == whole
    assert len(kept) == 7 + 2 * len(all_pairs(sweep("first")))
