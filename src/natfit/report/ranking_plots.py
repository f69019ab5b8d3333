"""What flagging the rows likeliest to be of the class of interest would achieve."""

from typing import TYPE_CHECKING

import numpy as np

from natfit.assessment import Assessment
from natfit.distributions.ranking import Ranking
from natfit.report.drawing import BLUE, GREY, ORANGE, as_percent, label, legend, new_axes, short
from natfit.report.parameters import documented_plot

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_POINTS = 500  # For each axis. More would not show, and would swell the page.


@documented_plot
def plot_precision_recall(assessment: Assessment, ax: "Axes | None" = None) -> "Axes":
    """Draw precision against recall for the class of interest, as the threshold falls.

    Parameters
    ----------
    assessment : Assessment
        Of a classifier. Past two classes, name one with `deciding`.
    {shared}

    {returns}

    Examples
    --------
    {classified}
    >>> plot_precision_recall(assessment).get_xlabel()
    'Recall: share of bad caught'
    """
    ranking, name, index = _of_interest(assessment)
    catch, shown, ax = assessment.catch(index), _thinned(ranking), new_axes(ax)
    recalls, precisions = ranking.recalls[shown], ranking.precisions[shown]
    # In steps, so that the area below is the average precision.
    ax.step(np.r_[0, recalls], np.r_[precisions[0], precisions], color=BLUE, where="pre")
    ax.plot([0, 1], [precisions[-1]] * 2, color=GREY, linestyle="--", linewidth=1)
    ax.set_ylim(0, 1.03 * precisions.max())
    label(ax, f"Recall: share of {name} caught", "Precision: share of flags right")
    return _finished(ax, catch.recall, catch.precision)


@documented_plot
def plot_gains(assessment: Assessment, ax: "Axes | None" = None) -> "Axes":
    """Draw the share of the class of interest that is caught against the share of rows flagged.

    Parameters
    ----------
    assessment : Assessment
        Of a classifier. Past two classes, name one with `deciding`.
    {shared}

    {returns}

    Examples
    --------
    {classified}
    >>> plot_gains(assessment).get_ylabel()
    'Share of bad caught'
    """
    ranking, name, index = _of_interest(assessment)
    catch, shown, ax = assessment.catch(index), _thinned(ranking), new_axes(ax)
    ax.plot(np.r_[0, ranking.flagged_shares[shown]], np.r_[0, ranking.recalls[shown]], color=BLUE)
    ax.plot([0, 1], [0, 1], color=GREY, linestyle="--", linewidth=1)
    ax.set_ylim(0, 1.03)
    label(ax, "Share of rows flagged, likeliest first", f"Share of {name} caught")
    return _finished(ax, catch.flagged / catch.rows, catch.recall)


def _of_interest(assessment: Assessment) -> tuple[Ranking, str, int]:
    ranking, index = assessment.ranking, assessment.decision.positive
    assert index is not None
    assert assessment.predictor.classes is not None
    name = short(assessment.predictor.classes[index], 16)
    if not assessment.has_rows_of_interest:
        raise ValueError(f"none of these rows is of the class of interest, {name!r}")
    return ranking, name, index


def _thinned(ranking: Ranking) -> np.ndarray:
    """The positions of thresholds that are spread along both the recall and the rows."""
    if len(ranking.chances) <= 2 * _MOST_POINTS:
        return np.arange(len(ranking.chances))
    marks = np.linspace(0, 1, _MOST_POINTS)
    return np.union1d(
        *(own.searchsorted(marks) for own in (ranking.recalls, ranking.flagged_shares))
    )


def _finished(ax: "Axes", x: float, y: float) -> "Axes":
    """With a dot at (x, y) for the predictions as they stand, if that is defined."""
    drawn, names = list(ax.lines[-2:]), ["Model", "Chance"]
    if np.isfinite(y):
        drawn += ax.plot(x, y, "o", color=ORANGE, clip_on=False, zorder=3)
        names.append("As predicted")
    ax.set_xlim(0, 1.02)
    as_percent(ax.xaxis, ax.yaxis)
    legend(ax, drawn, names)
    return ax
