"""The pieces of a Markdown report."""

import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    escaped = ([cell.replace("|", r"\|") for cell in line] for line in lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in escaped)


def environment_section(environment: Mapping[str, str]) -> str:
    return "## Environment\n\n" + table(["item", "value"], environment.items())


def three_digits(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}"


def duration(seconds: float) -> str:
    for unit, size in (("s", 1.0), ("ms", 1e-3)):
        if seconds >= size:
            return f"{three_digits(seconds / size)} {unit}"
    return f"{three_digits(seconds * 1e6)} µs"


def ratio(value: float) -> str:
    return f"{three_digits(value)}x"


def speedup_cell(speedup: float) -> str:
    """A loss is in bold."""
    if math.isnan(speedup):
        return ""
    return ratio(speedup) if speedup >= 1 else f"**{ratio(speedup)}**"


def percent(share: float) -> str:
    return f"{share:.0%}"


def publish(path: Path, blocks: Iterable[str], *highlights: str) -> None:
    """Write the report, and print its highlights and its path."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n\n".join(blocks) + "\n", encoding="utf-8")
    print(*highlights, f"Report: {path}", sep="\n\n")
