"""A summary as text and as HTML."""

import textwrap
from html import escape
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from .table import Summary

COLLINEAR, SEPARATED, ONE_ROW = "not identified", "separated", "leverage 1"
EXPLANATIONS = {
    COLLINEAR: "the column is a combination of others, so their effects cannot be told apart.",
    SEPARATED: "the likelihood keeps rising as the coefficient, or others with it, go to infinity. "
    "For two classes, firth=True gives finite estimates.",
    ONE_ROW: "the coefficient rests on a row that is fitted exactly, whose variance HC2 and HC3 "
    "cannot estimate.",
}
NOTE_WIDTH = 88


def _number(value: float | None, digits: int = 4) -> str:
    return "" if value is None or np.isnan(value) else f"{value:#.{digits}g}".rstrip(".")


def _p_value(value: float) -> str:
    """Far in the tail it says nothing more, and would need more digits of the statistic."""
    return "<1e-16" if value < 1e-16 else _number(value, 3)


def _count(value: float) -> str:
    return f"{value:,.10g}"


def _title(table: "Summary") -> str:
    if table.classes is None:
        return "Linear regression"
    if len(table.classes) > 2:
        return f"Softmax regression: log odds of each class against {table.reference!r}"
    kind = "Logistic" if table.penalized_log_likelihood is None else "Firth's logistic"
    return (
        f"{kind} regression: log odds of {table.compared_classes[0]!r} against {table.reference!r}"
    )


def _sections(table: "Summary") -> tuple[list[str], list[tuple[str | None, list[list[str]]]]]:
    """The header, and for each class a heading and its rows of cells."""
    letter, has_odds = "t" if table.classes is None else "z", table.classes is not None
    header = ["", "coef", "std err", letter, "p", "2.5%", "97.5%"] + ["odds ratio"] * has_odds
    is_arbitrary = np.isin(table.notes, [COLLINEAR, SEPARATED])
    columns = [np.where(is_arbitrary, np.nan, table.coef), table.std_err, table.statistic]
    columns += [table.p_value, *np.moveaxis(table.conf_int(), -1, 0)]
    columns += [table.odds_ratio] if has_odds else []
    headings = [f"class {label!r}" for label in table.compared_classes]
    values = np.stack(columns, axis=-1).reshape(-1, len(table.terms), len(columns))
    sections = []
    for k, (block, notes) in enumerate(zip(values, np.atleast_2d(table.notes), strict=True)):
        rows = [
            [term, *map(_number, row[:3]), _p_value(row[3]), *map(_number, row[4:]), str(note)]
            for term, row, note in zip(table.terms, block, notes, strict=True)
        ]
        sections.append((headings[k] if len(values) > 1 else None, rows))
    return [*header, ""], sections


def _measures(table: "Summary") -> list[tuple[str, str]]:
    is_linear, test = table.classes is None, table.null_test
    r_squared = "R²" if table.rank > table.df_model else "Uncentred R²"
    clusters = f", {table.n_clusters:,} clusters" if table.n_clusters else ""
    degrees = " and ".join(_count(df) for df in (test.df, test.df_resid) if df is not None)
    p_value = _p_value(test.p_value)
    outcome = f"{_number(test.statistic)} on {degrees} df, p " + p_value.replace("<", "< ")
    measures = {
        "Observations": _count(table.n_samples),
        "Parameters": _count(table.rank),
        "Covariance": table.cov_type + clusters,
        "Log-likelihood": _number(table.log_likelihood, 6),
        "Penalised log-likelihood": _number(table.penalized_log_likelihood, 6),
        "Residual sum of squares" if is_linear else "Deviance": _number(table.deviance, 6),
        "Null deviance": "" if is_linear else _number(table.null_deviance, 6),
        "Residual std deviation": _number(table.residual_sd),
        "AIC": _number(table.aic, 6),
        "BIC": _number(table.bic, 6),
        r_squared if is_linear else "McFadden's R²": _number(table.r_squared),
        "Adjusted R²": _number(table.adj_r_squared),
        f"{test.name} test": outcome if p_value else "not available",
    }
    return [(name, value) for name, value in measures.items() if value]


def _remarks(table: "Summary") -> list[str]:
    remarks = [
        f"{note}: {why}" for note, why in EXPLANATIONS.items() if (table.notes == note).any()
    ]
    if table.penalized_log_likelihood is not None:
        source = "profile the penalised likelihood" if table._profile else "are Wald's"
        remarks.append(
            f"Standard errors are from the inverse of X'WX. z, p and intervals {source}."
        )
    if table.df_resid <= 0 and (table.classes is None or table.cov_type != "nonrobust"):
        remarks.append("There are no more observations than parameters, so no standard errors.")
    return remarks


def as_text(table: "Summary") -> str:
    header, sections = _sections(table)
    every_row = [header] + [row for _, rows in sections for row in rows]
    widths = [max(map(len, column)) for column in zip(*every_row, strict=True)]

    def line(row: list[str]) -> str:
        numbers = (cell.rjust(width) for cell, width in zip(row[1:-1], widths[1:-1], strict=True))
        return "  ".join((row[0].ljust(widths[0]), *numbers, row[-1])).rstrip()

    lines = [_title(table), "", line(header)]
    for heading, rows in sections:
        lines += ([heading] if heading else []) + [*map(line, rows), ""]
    measures = _measures(table)
    width = max(len(name) for name, _ in measures)
    lines += [f"{name.ljust(width)}  {value}" for name, value in measures]
    if remarks := _remarks(table):
        lines += [
            "",
            *(textwrap.fill(each, NOTE_WIDTH, subsequent_indent="  ") for each in remarks),
        ]
    return "\n".join(lines)


def as_html(table: "Summary") -> str:
    def cell(tag: str, text: str, side: str = "right", span: int = 1) -> str:
        columns = f' colspan="{span}"' * (span > 1)
        return f'<{tag}{columns} style="text-align: {side}">{escape(text)}</{tag}>'

    def row(cells: list[str], tag: str = "td", side: str = "right") -> str:
        rest = "".join(cell(tag, each, side) for each in cells[1:])
        return f"<tr>{cell('th', cells[0], 'left')}{rest}</tr>"

    header, sections = _sections(table)
    width = len(header) - (not (table.notes != "").any())
    lines = ["<div>", f"<p><strong>{escape(_title(table))}</strong></p>", "<table>"]
    lines += [f"<thead>{row(header[:width], 'th')}</thead>", "<tbody>"]
    for heading, rows in sections:
        if heading:
            lines.append(f"<tr>{cell('th', heading, 'center', width)}</tr>")
        lines += [row(cells[:width]) for cells in rows]
    lines += ["</tbody>", "</table>", "<table>"]
    lines += [row(list(measure), side="left") for measure in _measures(table)]
    lines += ["</table>", *(f"<p>{escape(each)}</p>" for each in _remarks(table)), "</div>"]
    return "\n".join(lines)
