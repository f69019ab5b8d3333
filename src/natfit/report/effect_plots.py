"""The plot of how a column moves the mean prediction."""

from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from natfit.assessment import Assessment
from natfit.report.drawing import (
    COLOURS,
    as_percent,
    label,
    legend,
    name_rows,
    new_axes,
    short,
    whole_ticks,
)
from natfit.report.parameters import documented_plot
from natfit.report.term_plots import plot_term

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LEADING = 6  # Columns whose effects a report draws.
# The least that an axis spans: a share of the mean probability, or of the target's deviation.
_LEAST_OF_PROBABILITY, _LEAST_OF_DEVIATION = 0.2, 0.5


def leading_columns(assessment: Assessment) -> list[str]:
    free_text = assessment.effects.free_text
    return [name for name in assessment.probe.importance if name not in free_text][:_LEADING]


@documented_plot
def plot_effect(assessment: Assessment, column: str, ax: "Axes | None" = None) -> "Axes":
    """Draw the mean prediction as one column varies, and a dashed line at the mean over all rows.

    Every column is drawn to the scale of the leading ones, so that a small effect looks small. A
    smooth is drawn by itself with its 95% band, and a group as each level's effect.

    Parameters
    ----------
    assessment : Assessment
        From `assess` or `fit_and_assess`. For a smooth or a group, the fitted estimator will do.
    column : str
        The column's name. Those of an array are "x0", "x1" and so on.
    {shared}

    {returns}

    Examples
    --------
    {classified}
    >>> plot_effect(assessment, "x0").get_ylabel().split()
    ['Mean', 'probability', 'of', 'bad']
    """
    predictor = getattr(assessment, "predictor_", None) or assessment.predictor
    positive = getattr(assessment, "decision", predictor.decision).positive
    # With no formula, a column of many levels is a group only to the fit, and not to the reader.
    by_terms = predictor.parameters.get("formula") or not isinstance(assessment, Assessment)
    if by_terms and (own := plot_term(predictor, column, positive, ax)):
        return own
    if not isinstance(assessment, Assessment):
        raise ValueError(f"{column!r} has no smooth or random effect, so pass an assessment")
    effects, classes = assessment.effects, predictor.classes
    values, means = effects[column].values, effects[column].means
    all_means = np.vstack(
        [effects.mean, means, *(effects[c].means for c in leading_columns(assessment))]
    )
    lines, outcome = _outcomes(assessment, all_means)
    ordered = values.dtype.is_numeric() or values.dtype.is_temporal()
    style = "o" if values.dtype.is_temporal() else ".-"  # Weeks go by between two dates.
    ax, drawn = new_axes(ax, (4.4, 3.2 if len(lines) > 1 else 2.9)), []
    for line, colour in zip(lines, COLOURS, strict=False):
        if ordered:
            drawn += ax.plot(values.to_numpy(), means[:, line], style, color=colour, markersize=4)
        else:
            drawn += ax.plot(means[:, line], range(len(means)), "o", color=colour)
        across = ax.axhline if ordered else ax.axvline
        across(effects.mean[line], color=colour, linestyle="--", linewidth=0.8, alpha=0.5)
    limits = _outcome_limits(assessment, all_means[:, lines])
    if ordered:
        ax.set_ylim(limits)
        label(ax, short(column, 40), outcome)
        _mark_values(ax, values)
    else:
        ax.set_xlim(limits)
        label(ax, outcome, short(column, 24))
        name_rows(ax, [short(level, 20) for level in values])
        ax.grid(axis="y", alpha=0.3)
    if classes is not None:
        as_percent(ax.yaxis if ordered else ax.xaxis)
        if len(lines) > 1:
            legend(ax, drawn, [short(classes[line], 16) for line in lines])
    return ax


def _outcomes(assessment: Assessment, means: np.ndarray) -> tuple[list[int], str]:
    """Which outputs to draw, and what to call them. Of many classes, those that move the most."""
    classes, positive = assessment.predictor.classes, assessment.decision.positive
    if classes is None:
        return [0], f"Mean predicted {short(assessment.target, 20)}"
    if positive is not None:
        return [positive], f"Mean probability of {short(classes[positive], 16)}"
    return sorted(np.argsort(-np.ptp(means, axis=0))[: len(COLOURS)]), "Mean probability"


def _outcome_limits(assessment: Assessment, means: np.ndarray) -> tuple[float, float]:
    """Never so close that the noise of a model with no skill fills the picture."""
    if assessment.predictor.classes is None:
        least = _LEAST_OF_DEVIATION * assessment.truth.std()
    else:
        least = _LEAST_OF_PROBABILITY * means.mean()
    centre, reach = (means.min() + means.max()) / 2, 0.55 * max(np.ptp(means), least) or 1
    return centre - reach, centre + reach


def _mark_values(ax: "Axes", values: pl.Series) -> None:
    if values.dtype in (pl.Date, pl.Datetime):
        from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

        ax.xaxis.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=6))
        ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    elif values.dtype.is_numeric() and not (values.to_numpy() % 1).any():
        whole_ticks(ax)
