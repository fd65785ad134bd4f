"""All-pairs testing: a small, fixed share of the cases of each parametrised test."""

from collections import defaultdict
from itertools import combinations

# Together these select a kernel: its table, and that table's entry for a layout.
KERNEL_AXES = ("isa", "dtype", "layout")


def covered_by(item):
    """Its kernel, and its values singly and in pairs. Objects count by their identity."""
    given = item.callspec.params if hasattr(item, "callspec") else {}
    values = {name: v if isinstance(v, str | int) else id(v) for name, v in given.items()}
    kernel = tuple(values.get(name) for name in KERNEL_AXES)
    return {kernel, *values.items(), *combinations(values.items(), 2)}


def all_pairs(items):
    """A greedy cover, for each test, of all that its cases cover. The order is kept."""
    tests, kept = defaultdict(dict), set()
    for item in items:
        tests[item.nodeid.partition("[")[0]][item] = covered_by(item)
    for cases in tests.values():
        while cases:
            best, found = max(cases.items(), key=lambda case: len(case[1]))
            kept.add(best)
            cases = {item: rest for item, covers in cases.items() if (rest := covers - found)}
    return [item for item in items if item in kept]
