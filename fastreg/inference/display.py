"""Formats a summary's numbers, and lays its page out as text or as HTML."""

import math
import textwrap
import unicodedata
from html import escape
from typing import Any, NamedTuple

from ..data.rows import Array
from ..inputs.labels import label_list

PRINTED_LEVEL = 0.95
# A longer name gets a line of its own, so that it does not push every row's numbers away.
NAME_WIDTH, REMARK_WIDTH = 48, 88

Section = tuple[str | None, list[list[str]]]  # a class's heading, and its rows of cells


class Page(NamedTuple):
    """A row has a name first, and a note last."""

    title: str
    header: list[str]
    sections: list[Section]
    measures: list[tuple[str, str]]
    remarks: list[str]


def labels_of(classes: Array | None) -> list[Any]:
    return [] if classes is None else label_list(classes)


def format_label(label: Any) -> str:
    return repr(label) if isinstance(label, str) else str(label)


def printable(name: str) -> str:
    if name.isprintable():
        return name
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in name)


def _width(text: str) -> int:
    """In a terminal's cells."""
    if text.isascii():
        return len(text)
    spacing = (each for each in text if unicodedata.category(each) not in ("Mn", "Me"))
    return sum(1 + (unicodedata.east_asian_width(each) in "WF") for each in spacing)


def format_number(value: float | None, digits: int = 4) -> str:
    return "" if value is None or math.isnan(value) else f"{value:#.{digits}g}".rstrip(".")


def format_p_value(value: float) -> str:
    """Far in the tail it says nothing more, and would need more digits of the statistic."""
    return "<1e-16" if value < 1e-16 else format_number(value, 3)


def format_count(value: float) -> str:
    return f"{value:,.10g}"


def as_text(page: Page) -> str:
    title, header, sections, measures, remarks = page
    names, *numbers, _ = zip(header, *(row for _, rows in sections for row in rows), strict=True)
    name_width = max(width for width in map(_width, names) if width <= NAME_WIDTH)
    widths = [max(map(len, column)) for column in numbers]

    def line(row: list[str]) -> str:
        room = name_width - _width(row[0])
        name = row[0] + (" " * room if room >= 0 else "\n" + " " * name_width)
        return "  ".join((name, *map(str.rjust, row[1:-1], widths), row[-1])).rstrip()

    lines = [title, "", line(header)]
    for heading, rows in sections:
        lines += ([heading] if heading else []) + [*map(line, rows), ""]
    width = max(len(name) for name, _ in measures)
    lines += [f"{name.ljust(width)}  {value}" for name, value in measures]
    if remarks:
        lines.append("")
        lines += [textwrap.fill(each, REMARK_WIDTH, subsequent_indent="  ") for each in remarks]
    return "\n".join(lines)


def as_html(page: Page) -> str:
    def cell(tag: str, text: str, side: str = "right", span: int = 1) -> str:
        columns = f' colspan="{span}"' * (span > 1)
        return f'<{tag}{columns} style="text-align: {side}">{escape(text)}</{tag}>'

    def row(cells: list[str], tag: str = "td", side: str = "right") -> str:
        rest = "".join(cell(tag, each, side) for each in cells[1:])
        return f"<tr>{cell('th', cells[0], 'left')}{rest}</tr>"

    title, header, sections, measures, remarks = page
    width = len(header) - (not any(cells[-1] for _, rows in sections for cells in rows))
    # Notebooks would typeset what lies between two dollar signs.
    lines = [
        '<div class="tex2jax_ignore mathjax_ignore">',
        f"<p><strong>{escape(title)}</strong></p>",
        "<table>",
    ]
    lines += [f"<thead>{row(header[:width], 'th')}</thead>", "<tbody>"]
    for heading, rows in sections:
        if heading:
            lines.append(f"<tr>{cell('th', heading, 'center', width)}</tr>")
        lines += [row(cells[:width]) for cells in rows]
    lines += ["</tbody>", "</table>", "<table>"]
    lines += [row(list(measure), side="left") for measure in measures]
    lines += ["</table>", *(f"<p>{escape(each)}</p>" for each in remarks), "</div>"]
    return "\n".join(lines)
