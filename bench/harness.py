"""The course of a race's command, from its list of cases to its published page."""

import argparse
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

from bench import markdown
from bench.saved import SavedRun
from bench.verdicts import Verdict, verdict_table

Run = TypeVar("Run", bound=SavedRun)


class Page(NamedTuple):
    """`plot(path)` returns whether there was anything to draw. `sections` maps titles to text."""

    heading: str
    verdicts: list[Verdict]
    notes: list[str]
    plot: Callable[[Path], bool]
    environment: dict[str, str]
    legend: str
    sections: dict[str, str]


def conduct(
    options: argparse.Namespace,
    labels: Sequence[str],
    measure: Callable[[], Run],
    load: Callable[[Path], Run],
    publish: Callable[[Run, Path], None],
) -> None:
    """List the chosen cases, or report on a saved run, or measure, save and report."""
    if not labels:
        raise SystemExit("no case matches; --list prints their names")
    if options.list:
        print(*labels, sep="\n")
    elif options.replay:
        publish(load(options.replay), options.out)
    else:
        run = measure()
        run.save(options.out / f"{run.suite}.json")
        publish(run, options.out)


def write_page(page: Page, folder: Path, suite: str) -> None:
    """The targets that were judged are printed too, and so is a lone section."""
    blocks = [
        f"# {page.heading}",
        verdict_table(page.verdicts),
        *(f"- {note}" for note in page.notes),
    ]
    if page.plot(folder / f"{suite}.png"):
        blocks.append(f"![The speed-up on each case]({suite}.png)")
    blocks += [markdown.environment_section(page.environment), page.legend]
    blocks += [f"## {title}\n\n{text}" for title, text in page.sections.items()]
    lone = page.sections.values() if len(page.sections) == 1 else []
    judged = verdict_table(one for one in page.verdicts if one.met is not None)
    markdown.publish(folder / f"{suite}.md", blocks, *lone, judged, *page.notes)
