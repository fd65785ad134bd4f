"""Runs the random fits of a range of seeds, and counts their routes, sizes and outcomes."""

import json
from collections import Counter, defaultdict

from tqdm import tqdm

from tests.probe import ROUTES, THRESHOLDS

from . import random_fits
from .random_fits import OUTCOMES


def describe(record):
    return (
        f"seed {record['seed']}: {record['words']}\n"
        f"  {record['passes']} passes, by {'; '.join(record['routes'])}\n"
        f"  {record['outcome']}: {record['evidence']}"
    )


def run_seeds(seeds, log=None, seconds=0):
    """Each seed's record. New ones are added to the file `log`. Those that it has are not run
    again, unless they ran out of time."""
    lines = log.read_text().splitlines() if log and log.exists() else []
    records = {record["seed"]: record for record in map(json.loads, lines)}

    def keep(record):
        records[record["seed"]] = record
        if log:
            with log.open("a") as file:
                print(json.dumps(record), file=file)

    for seed in seeds:
        if seed not in records or records[seed]["outcome"] == "out of time":
            keep({"seed": seed, "outcome": "crashed or hung"})  # unless the next line follows
            keep(random_fits.run(seed, seconds))
            if OUTCOMES[records[seed]["outcome"]]:
                tqdm.write(describe(records[seed]))
        yield records[seed]


def report(records):
    finished = [record for record in records if "routes" in record]
    routes = Counter(route for record in finished for route in record["routes"])
    lines = ["Fits by route", *(f"{routes[route]:7}  {route}" for route in ROUTES)]
    lines.append("Fits within a factor of 2 below and above each threshold, and all above")
    for name, (limit, size_of) in THRESHOLDS.items():
        ratios = [size_of(**record["size"]) / limit for record in finished]
        ranges = (0.5, 1), (1, 2), (1, float("inf"))
        counts = "".join(f"{sum(low < r <= high for r in ratios):7}" for low, high in ranges)
        lines.append(f"{counts}  {name}: {limit:,}")
    seeds = defaultdict(list)
    for record in records:
        seeds[record["outcome"]].append(record["seed"])
    lines.append(f"Outcomes of {len(records)} fits, with the seeds to look at")
    for outcome in OUTCOMES:
        shown = "" if outcome in ("optimal", "separated, and said so") else seeds[outcome] or ""
        lines.append(f"{len(seeds[outcome]):7}  {outcome} {shown}".rstrip())
    n_warnings = sum(record["has_warned"] for record in finished)
    lines.append(f"{n_warnings:7}  of all these gave a ConvergenceWarning")
    for part in ("fits", "verdicts"):
        lines.append(f"CPU time of the {part}: {sum(r['seconds'][part] for r in finished):.0f} s")
    return "\n".join(lines)
