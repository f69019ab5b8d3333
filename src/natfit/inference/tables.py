"""The tables of effects, each with the notes that a reader needs."""

from collections.abc import Mapping
from html import escape
from typing import Any

import numpy as np

from natfit.cells.names import figure
from natfit.inference import marginal, terms
from natfit.inference.coefficients import Coefficients
from natfit.inference.estimates import Estimates
from natfit.inference.reasons import REASONS
from natfit.predictor import Predictor
from natfit.predictor.coefficients import linear_member, reference_levels
from natfit.predictor.unshrunk import NoInference, Unshrunk

_MOST_ROWS_SHOWN = 200  # A screen or five. A wide model's table would flood a notebook.
_LEAST_P_VALUE = 1e-16  # Smaller ones claim more than any approximation behind them can.


class Summary(dict[str, Any]):
    """Columns by name. It prints as a table, and pandas or Polars will make a frame of it.

    `sections` has further tables to print after it, by their titles.
    """

    def __init__(self, columns: Any, notes: tuple[str, ...] = ()) -> None:
        super().__init__(columns)
        self.notes = notes
        self.sections: dict[str, Summary] = {}

    def cells(self) -> list[list[str]]:
        """The titles and the first rows, as text."""
        columns = [[_cell(key, own) for own in self[key][:_MOST_ROWS_SHOWN]] for key in self]
        return [list(self), *map(list, zip(*columns, strict=True))]

    def footnotes(self) -> list[str]:
        rest = len(next(iter(self.values()))) - _MOST_ROWS_SHOWN
        return [f"… and {rest:,} more rows."] * (rest > 0) + list(self.notes)

    def __repr__(self) -> str:
        cells, lines = self.cells(), []
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        for row in cells:
            parts = zip(row, widths, self._sides(), strict=True)
            padded = (f"{cell:{'<' if side == 'left' else '>'}{own}}" for cell, own, side in parts)
            lines.append("  ".join(padded).rstrip())
        sections = (f"\n{title}\n{own!r}" for title, own in self.sections.items())
        return "\n".join([*lines, *self.footnotes(), *sections])

    def _repr_html_(self) -> str:
        def line(tag: str, row: list[str]) -> str:
            pairs = zip(row, self._sides(), strict=True)
            cells = (f'<{tag} style="text-align:{to}">{escape(own)}</{tag}>' for own, to in pairs)
            return f"<tr>{''.join(cells)}</tr>"

        titles, *rows = self.cells()
        body = "".join(line("td", row) for row in rows)
        notes = "<br>".join(map(escape, self.footnotes()))
        table = f"<table><thead>{line('th', titles)}</thead><tbody>{body}</tbody></table>"
        sections = (f"<h4>{title}</h4>{own._repr_html_()}" for title, own in self.sections.items())
        return "".join([table, f"<p>{notes}</p>", *sections])

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(repr(self))  # IPython would otherwise print it as a dict.

    def _sides(self) -> list[str]:
        return ["right" if isinstance(own, np.ndarray) else "left" for own in self.values()]


def _cell(key: str, value: Any) -> str:
    if isinstance(value, str):
        return value if value.isprintable() else repr(value)[1:-1]
    if np.isnan(value):
        return "-"
    if key == "p_value":
        return f"<{_LEAST_P_VALUE:g}" if value < _LEAST_P_VALUE else f"{value:.3g}"
    return figure(value)


def summary(coefficients: Coefficients, level: float = 0.95) -> Summary:
    predictor = coefficients.predictor
    measure = _measure(predictor, "Log odds")
    table = _table(coefficients, coefficients.names, *coefficients.summary(), level, measure)
    if set((components := terms.variance_components(predictor))["group"]) - {"residual"}:
        table.sections["Variance components"] = Summary(components)
    if (smooths := terms.smooths(predictor))["name"]:
        table.sections["Smooths"] = Summary(smooths)
    return table


def summary_of(predictor: Predictor) -> Summary | None:
    """None if the model is not linear, or kept no posterior."""
    try:
        return summary(Coefficients.of(predictor))
    except ValueError:
        return None


def odds_ratios(coefficients: Coefficients, level: float) -> Summary:
    measure = _measure(coefficients.predictor, "Factors on the odds")
    table = _table(coefficients, coefficients.names, *coefficients.summary(), level, measure)
    del table["std_error"]
    with np.errstate(over="ignore"):
        for key in table.keys() & {"estimate", "lower", "upper", "shrunk"}:
            table[key] = np.exp(table[key])
    return table


def contrast(coefficients: Coefficients, factors: Mapping[str, float], level: float) -> Summary:
    if not isinstance(factors, Mapping):
        raise TypeError("a contrast is a dict of factors, such as {'a': 1, 'b': -1}")
    estimates, shrunk = coefficients.contrast(factors)
    parts = (
        f"{'-' if own < 0 else '+'} {f'{abs(own):g} * ' * bool(abs(own) != 1)}{name}"
        for name, own in factors.items()
    )
    name, measure = " ".join(parts).removeprefix("+ "), _measure(coefficients.predictor, "Log odds")
    return _table(coefficients, [name], estimates, shrunk, level, measure)


def marginal_effects(coefficients: Coefficients, X: Any, level: float) -> Summary:
    classes, outcome = coefficients.predictor.classes, "the mean"
    if classes is not None:
        subject = repr(classes.tolist()[1]) if len(classes) == 2 else "each class"
        outcome = f"the probability of {subject}"
    measure = [f"Changes in {outcome} for one unit or one level, averaged over the rows."]
    return _table(coefficients, *marginal.marginal_effects(coefficients, X), None, level, measure)


def _table(
    coefficients: Coefficients,
    names: list[str],
    estimates: Estimates,
    shrunk: np.ndarray | None,
    level: float,
    measure: list[str],
) -> Summary:
    predictor, notes = coefficients.predictor, list(measure)
    columns: dict[str, Any] = {"name": list(names), **estimates.columns(level)}
    statistics = linear_member(predictor).statistics
    assert statistics is not None
    if references := reference_levels(predictor):
        notes.append(f"Levels are against {', '.join(_cell('', own) for own in references)}.")
    if not isinstance(coefficients.fit, NoInference):
        freedom = " and Satterthwaite's degrees of freedom" * bool(coefficients.fit.variance_errors)
        notes.append(f"{100 * level:g}% intervals, from {_method(coefficients.fit)}{freedom}.")
    if np.any(estimates.biases[estimates.reasons == ""]):
        cause = "Events are few, which inflates large estimates"
        if getattr(coefficients.fit, "biases", None) is not None:
            cause = "The groups hold little information each, which biases the estimates"
        notes.append(f"{cause}. The intervals allow for it.")
    if predictor.parameters.get("class_weight"):
        notes.append("The class weights shift the intercept.")
    if shrunk is not None and np.any(statistics.weight_decay):
        columns["shrunk"] = shrunk
        notes.append("The estimates are free of the prior. Predictions use the shrunk values.")
    if reasons := [REASONS[own] for own in dict.fromkeys(estimates.reasons) if own]:
        columns["note"] = [own and REASONS[own].label for own in estimates.reasons]
        notes += [f"No interval ({own.label}): {own.explanation}" for own in reasons]
    fit = f"Log-likelihood {statistics.log_likelihood:.2f}"
    if statistics.log_evidence is not None:
        fit += f", log evidence {statistics.log_evidence:.2f}"
    return Summary(columns, (*notes, f"{fit}."))


def _measure(predictor: Predictor, unit: str) -> list[str]:
    """What a classifier's estimates are."""
    if predictor.classes is None:
        return []
    first, *others = predictor.classes.tolist()
    if len(others) > 1 and not predictor.likelihood.shift_invariant:
        return [f"{unit} of a higher class."]
    return [f"{unit} of {repr(others[0]) if len(others) == 1 else 'each class'} against {first!r}."]


def _method(fit: Unshrunk) -> str:
    if fit.local is None and not fit.is_sandwich:
        return "the model's own standard errors"
    if fit.clusters is None:
        return "robust standard errors"
    correction = "CR2" if fit.local and fit.local.deflation is None else "CR1"
    return f"cluster-robust standard errors ({correction}, {fit.clusters:,} groups)"
