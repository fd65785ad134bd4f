"""What a summary's page says. `table` is the `Summary`."""

from typing import Any

import numpy as np

from ..models.reporting import listed
from .display import (
    PRINTED_LEVEL,
    Page,
    Section,
    format_count,
    format_label,
    format_number,
    format_p_value,
    printable,
)

NOT_IDENTIFIED, SEPARATED, FITTED_EXACTLY = "not identified", "separated", "fitted exactly"
EXPLANATIONS = {
    NOT_IDENTIFIED: "the column is a combination of others, so their effects cannot be told apart.",
    SEPARATED: "the likelihood keeps rising as the coefficient, or others with it, go to infinity.",
    FITTED_EXACTLY: "the coefficient rests on rows or clusters that are fitted exactly, so no "
    "residual shows its variance.",
}


def page_of(table: Any, has_profiles_waiting: bool) -> Page:
    remarks = _remarks(table, has_profiles_waiting)
    return Page(_title(table), *_sections(table), _measures(table), remarks)


def _title(table: Any) -> str:
    if table.classes is None:
        return "Linear regression"
    compared, reference = format_label(table.compared_classes[0]), format_label(table.reference)
    if len(table.classes) > 2:
        return f"Softmax regression: log odds of each class against {reference}"
    kind = "Logistic" if table.penalized_log_likelihood is None else "Firth's logistic"
    return f"{kind} regression: log odds of {compared} against {reference}"


def _sections(table: Any) -> tuple[list[str], list[Section]]:
    """The header, and for each class a heading and its rows of cells."""
    letter, has_odds = "z" if table._df_t is None else "t", table.classes is not None
    header = ["", "coef", "std err", letter, "p", "2.5%", "97.5%"]
    header += ["odds ratio", "2.5%", "97.5%"] * has_odds
    columns = [table._meaningful_coef, table.std_err, table.statistic, table.p_value]
    columns += [*np.moveaxis(table.conf_int(PRINTED_LEVEL), -1, 0)]
    if has_odds:
        columns += [table.odds_ratio, *np.moveaxis(table.odds_ratio_conf_int(PRINTED_LEVEL), -1, 0)]
    headings = [f"class {format_label(label)}" for label in table.compared_classes]
    values = np.stack(columns, axis=-1).reshape(-1, len(table.terms), len(columns))
    names, sections = [*map(printable, table.terms)], []
    for k, (block, notes) in enumerate(zip(values, np.atleast_2d(table.notes), strict=True)):
        rows = [
            [
                name,
                *map(format_number, row[:3]),
                format_p_value(row[3]),
                *map(format_number, row[4:]),
                str(note),
            ]
            for name, row, note in zip(names, block.tolist(), notes, strict=True)
        ]
        for place, name in reversed(_references(table)):
            rows.insert(place, [printable(name), *[""] * len(columns), "reference"])
        sections.append((headings[k] if len(values) > 1 else None, rows))
    return [*header, ""], sections


def _references(table: Any) -> list[tuple[int, str]]:
    """Each reference level's name, and the place of the term that follows it."""
    if table._design is None:
        return []
    (terms, kept, references), first = table._design.contrasts, table._design.fit_intercept
    columns = sorted(set(references.values()) - {kept[0]})
    return [(first + int(kept.searchsorted(each)), terms.names[each]) for each in columns]


def _measures(table: Any) -> list[tuple[str, str]]:
    is_linear, test = table.classes is None, table.null_test
    r_squared = "R²" if table.rank > table.df_model else "Uncentred R²"
    pseudo_r_squared = "Deviance explained" if table._saturated_log_likelihood else "McFadden's R²"
    clusters = f", {table.n_clusters:,} clusters" if table.n_clusters else ""
    degrees = " and ".join(format_count(df) for df in (test.df, test.df_resid) if df is not None)
    p_value = format_p_value(test.p_value)
    outcome = f"{format_number(test.statistic)} on {degrees} df, p "
    outcome += p_value.replace("<", "< ") if "<" in p_value else f"= {p_value}"
    deviance, null_deviance = (
        "" if table._is_sampled else format_number(each, 6)
        for each in (table.deviance, table.null_deviance)
    )
    measures = {
        "Observations": format_count(table.n_samples),
        "Parameters": format_count(table.rank),
        "Weights": table.weight_type or "",
        "Covariance": table.cov_type + clusters,
        "Log-likelihood": format_number(table.log_likelihood, 6),
        "Penalised log-likelihood": format_number(table.penalized_log_likelihood, 6),
        "Residual sum of squares" if is_linear else "Deviance": deviance,
        "Null deviance": "" if is_linear else null_deviance,
        "Residual std deviation": format_number(table.residual_sd),
        "AIC": format_number(table.aic, 6),
        "BIC": format_number(table.bic, 6),
        r_squared if is_linear else pseudo_r_squared: format_number(table.r_squared),
        "Adjusted R²": format_number(table.adj_r_squared),
        f"{test.name} test": outcome if p_value else "not available",
    }
    return [(name, value) for name, value in measures.items() if value]


def _separated_factors(table: Any) -> list[Any]:
    is_separated = np.atleast_2d(table.notes == SEPARATED)
    return [
        label
        for label in table.reference_levels
        for places in table._design.places(label)
        if len(places) > 1 and is_separated[:, places].all(axis=1).any()
    ]


def _remarks(table: Any, has_profiles_waiting: bool) -> list[str]:
    remarks = [
        f"{note}: {why}" for note, why in EXPLANATIONS.items() if (table.notes == note).any()
    ]
    if table.coef.ndim == 1 and (table.notes == SEPARATED).any():
        remarks.append("firth=True, without bounds, gives finite estimates.")
    elif (table.notes == SEPARATED).all():
        remarks.append("Against another reference class, some may be finite.")
    if separated := _separated_factors(table):
        remarks.append(
            f"Every level of {listed(separated)} is separated from its reference level; with other "
            "reference_levels, some may be finite."
        )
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
