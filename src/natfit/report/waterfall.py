"""The plot of one row's explanation."""

from typing import TYPE_CHECKING, Any

import numpy as np

from natfit.cells.names import counted, figure
from natfit.explanation.result import Explanation, cell_text
from natfit.report.drawing import COLOURS, GREY, label, name_rows, new_axes, short
from natfit.report.parameters import documented_plot

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_BARS = 10  # The last of them pools the remaining columns.
_DOWN, _UP = COLOURS[:2]


@documented_plot
def plot_explanation(
    explanation: Explanation, row: int = 0, outcome: Any = None, ax: "Axes | None" = None
) -> "Axes":
    """Draw how one row's columns take its prediction from the base, the largest first.

    Parameters
    ----------
    explanation : Explanation
        From a model's `explain`.
    row : int
        The row's position among those that were explained.
    outcome : class or int, optional
        The class, or the position of the target. The default is the second of two classes, the
        likeliest of more, or the first target.
    {shared}

    {returns}

    Examples
    --------
    >>> from natfit import LinearRegressor
    >>> model = LinearRegressor(0).fit([[0, 0], [0, 2], [2, 0], [2, 2]], [0, 2, 6, 8])
    >>> ax = plot_explanation(model.explain([[2, 0]]))
    >>> [label.get_text() for label in ax.get_yticklabels()]
    ['Base', 'x0 = 2', 'x1 = 0', 'Prediction']
    """
    if not isinstance(explanation.contributions, np.ndarray):
        raise ValueError("to plot a row of a Dask collection, compute that row and explain it")
    if outcome is None and explanation.contributions.ndim == 3:
        classes = explanation.classes
        outcome = 0 if classes is None else classes.tolist()[explanation.prediction[row].argmax()]
    own = explanation if outcome is None else explanation.of(outcome)
    names, steps = _steps(own, row)
    ends = own.base + np.cumulative_sum(steps, include_initial=True)
    places = np.arange(len(steps) + 2)

    ax = new_axes(ax, (8.0, 0.9 + 0.3 * len(places)))
    ax.vlines(ends, places[:-1], places[1:], color=GREY, linewidth=0.8, zorder=0)
    ax.barh(places[1:-1], steps, 0.6, ends[:-1], color=[_UP if s > 0 else _DOWN for s in steps])
    ax.plot(ends[[0, -1]], places[[0, -1]], "o", color="black", markersize=5)
    signed = (f"{step:+,.0f}" if 1e3 <= abs(step) < 1e12 else f"{step:+.3g}" for step in steps)
    texts = [figure(ends[0]), *signed, figure(ends[-1])]
    rights = [ends[0], *np.maximum(ends[:-1], ends[1:]), ends[-1]]
    for text, right, place in zip(texts, rights, places, strict=True):
        ax.annotate(text, (right, place), (6, 0), textcoords="offset points", va="center", size=9)
    span = np.ptp(ends) or 1
    ax.set_xlim(ends.min() - 0.05 * span, ends.max() + 0.2 * span)
    name_rows(ax, ["Base", *names, "Prediction"])
    label(ax, short("T" + own.quantity[1:], 80), "")
    return ax


def _steps(explanation: Explanation, row: int) -> tuple[list[str], np.ndarray]:
    contributions = explanation.contributions[row]
    order = np.argsort(-abs(contributions), kind="stable")
    shown, rest = np.split(order, [_MOST_BARS - (len(order) > _MOST_BARS)])
    pairs = zip(shown, explanation.cells(row, shown.tolist()), strict=True)
    names = [f"{short(explanation.columns[at])} = {short(cell_text(own))}" for at, own in pairs]
    if not len(rest):
        return names, contributions[shown]
    others = counted(len(rest), "other column")
    return [*names, others], np.append(contributions[shown], contributions[rest].sum())
