"""A summary as text and as HTML."""

import textwrap
import unicodedata
from html import escape
from typing import TYPE_CHECKING, Any

import numpy as np

from ..data.rows import Array
from ..inputs.labels import label_list

if TYPE_CHECKING:
    from .table import Summary

COLLINEAR, SEPARATED, FITTED_EXACTLY = "not identified", "separated", "fitted exactly"
EXPLANATIONS = {
    COLLINEAR: "the column is a combination of others, so their effects cannot be told apart.",
    SEPARATED: "the likelihood keeps rising as the coefficient, or others with it, go to infinity.",
    FITTED_EXACTLY: "the coefficient rests on rows or clusters that are fitted exactly, so no "
    "residual shows its variance.",
}
PRINTED_LEVEL = 0.95
# A longer name gets a line of its own, so that it does not push every row's numbers away.
NAME_WIDTH, REMARK_WIDTH = 48, 88


def labels_of(classes: Array | None) -> list[Any]:
    return [] if classes is None else label_list(classes)


def _label(label: Any) -> str:
    return repr(label) if isinstance(label, str) else str(label)


def _printable(name: str) -> str:
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in name)


def _width(text: str) -> int:
    """In a terminal's cells."""
    spacing = (each for each in text if unicodedata.category(each) not in ("Mn", "Me"))
    return sum(1 + (unicodedata.east_asian_width(each) in "WF") for each in spacing)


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
    compared, reference = _label(table.compared_classes[0]), _label(table.reference)
    if len(table.classes) > 2:
        return f"Softmax regression: log odds of each class against {reference}"
    kind = "Logistic" if table.penalized_log_likelihood is None else "Firth's logistic"
    return f"{kind} regression: log odds of {compared} against {reference}"


def _sections(table: "Summary") -> tuple[list[str], list[tuple[str | None, list[list[str]]]]]:
    """The header, and for each class a heading and its rows of cells."""
    letter, has_odds = "z" if table._df_t is None else "t", table.classes is not None
    header = ["", "coef", "std err", letter, "p", "2.5%", "97.5%"] + ["odds ratio"] * has_odds
    columns = [table._meaningful_coef, table.std_err, table.statistic, table.p_value]
    columns += [*np.moveaxis(table.conf_int(PRINTED_LEVEL), -1, 0)]
    columns += [table.odds_ratio] if has_odds else []
    headings = [f"class {_label(label)}" for label in table.compared_classes]
    values = np.stack(columns, axis=-1).reshape(-1, len(table.terms), len(columns))
    names, sections = [*map(_printable, table.terms)], []
    for k, (block, notes) in enumerate(zip(values, np.atleast_2d(table.notes), strict=True)):
        rows = [
            [name, *map(_number, row[:3]), _p_value(row[3]), *map(_number, row[4:]), str(note)]
            for name, row, note in zip(names, block, notes, strict=True)
        ]
        sections.append((headings[k] if len(values) > 1 else None, rows))
    return [*header, ""], sections


def _measures(table: "Summary") -> list[tuple[str, str]]:
    is_linear, test = table.classes is None, table.null_test
    r_squared = "R²" if table.rank > table.df_model else "Uncentred R²"
    clusters = f", {table.n_clusters:,} clusters" if table.n_clusters else ""
    degrees = " and ".join(_count(df) for df in (test.df, test.df_resid) if df is not None)
    p_value = _p_value(test.p_value)
    outcome = f"{_number(test.statistic)} on {degrees} df, p "
    outcome += p_value.replace("<", "< ") if "<" in p_value else f"= {p_value}"
    deviance, null_deviance = (
        "" if table._is_sampled else _number(each, 6)
        for each in (table.deviance, table.null_deviance)
    )
    measures = {
        "Observations": _count(table.n_samples),
        "Parameters": _count(table.rank),
        "Weights": table.weight_type or "",
        "Covariance": table.cov_type + clusters,
        "Log-likelihood": _number(table.log_likelihood, 6),
        "Penalised log-likelihood": _number(table.penalized_log_likelihood, 6),
        "Residual sum of squares" if is_linear else "Deviance": deviance,
        "Null deviance": "" if is_linear else null_deviance,
        "Residual std deviation": _number(table.residual_sd),
        "AIC": _number(table.aic, 6),
        "BIC": _number(table.bic, 6),
        r_squared if is_linear else "McFadden's R²": _number(table.r_squared),
        "Adjusted R²": _number(table.adj_r_squared),
        f"{test.name} test": outcome if p_value else "not available",
    }
    return [(name, value) for name, value in measures.items() if value]


def _remarks(table: "Summary", has_profiles_waiting: bool) -> list[str]:
    remarks = [
        f"{note}: {why}" for note, why in EXPLANATIONS.items() if (table.notes == note).any()
    ]
    if table.coef.ndim == 1 and (table.notes == SEPARATED).any():
        remarks.append("firth=True, without bounds, gives finite estimates.")
    elif (table.notes == SEPARATED).all():
        remarks.append("Against another reference class, some may be finite.")
    if table.penalized_log_likelihood is not None:
        source = "profile the penalised likelihood" if table._profile else "are Wald's"
        remarks.append(
            f"Standard errors are from the inverse of X'WX. z, p and intervals {source}."
        )
    if has_profiles_waiting:
        remarks.append(
            "The profile ones, which p_value and conf_int() give, have not been computed. Call "
            "to_frame() while the data is at hand, and they are printed from then on."
        )
    if table.n_samples <= table.rank and (table.classes is None or table.cov_type != "nonrobust"):
        remarks.append(
            "There are no more observations (rows, or the sum of frequency weights) than "
            "parameters, so no standard errors."
        )
    elif table._is_sampled and table.df_resid <= 0:
        remarks.append("There are no more clusters than parameters, so no tests or intervals.")
    elif table.classes is None and not table.deviance:
        remarks.append("The fit is exact, to rounding.")
    return remarks


def as_text(table: "Summary", has_profiles_waiting: bool) -> str:
    header, sections = _sections(table)
    names, *numbers, _ = zip(header, *(row for _, rows in sections for row in rows), strict=True)
    name_width = max(width for width in map(_width, names) if width <= NAME_WIDTH)
    widths = [max(map(len, column)) for column in numbers]

    def line(row: list[str]) -> str:
        room = name_width - _width(row[0])
        name = row[0] + (" " * room if room >= 0 else "\n" + " " * name_width)
        return "  ".join((name, *map(str.rjust, row[1:-1], widths), row[-1])).rstrip()

    lines = [_title(table), "", line(header)]
    for heading, rows in sections:
        lines += ([heading] if heading else []) + [*map(line, rows), ""]
    measures = _measures(table)
    width = max(len(name) for name, _ in measures)
    lines += [f"{name.ljust(width)}  {value}" for name, value in measures]
    if remarks := _remarks(table, has_profiles_waiting):
        lines.append("")
        lines += [textwrap.fill(each, REMARK_WIDTH, subsequent_indent="  ") for each in remarks]
    return "\n".join(lines)


def as_html(table: "Summary", has_profiles_waiting: bool) -> str:
    def cell(tag: str, text: str, side: str = "right", span: int = 1) -> str:
        columns = f' colspan="{span}"' * (span > 1)
        return f'<{tag}{columns} style="text-align: {side}">{escape(text)}</{tag}>'

    def row(cells: list[str], tag: str = "td", side: str = "right") -> str:
        rest = "".join(cell(tag, each, side) for each in cells[1:])
        return f"<tr>{cell('th', cells[0], 'left')}{rest}</tr>"

    header, sections = _sections(table)
    width = len(header) - (not (table.notes != "").any())
    # Notebooks would typeset what lies between two dollar signs.
    lines = [
        '<div class="tex2jax_ignore mathjax_ignore">',
        f"<p><strong>{escape(_title(table))}</strong></p>",
        "<table>",
    ]
    lines += [f"<thead>{row(header[:width], 'th')}</thead>", "<tbody>"]
    for heading, rows in sections:
        if heading:
            lines.append(f"<tr>{cell('th', heading, 'center', width)}</tr>")
        lines += [row(cells[:width]) for cells in rows]
    lines += ["</tbody>", "</table>", "<table>"]
    lines += [row(list(measure), side="left") for measure in _measures(table)]
    remarks = _remarks(table, has_profiles_waiting)
    lines += ["</table>", *(f"<p>{escape(each)}</p>" for each in remarks), "</div>"]
    return "\n".join(lines)
