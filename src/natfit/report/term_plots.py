"""The plots of a formula's smooths and random effects, on the scale of the linear predictor."""

from typing import TYPE_CHECKING, Any

import numpy as np

from natfit.inference import terms
from natfit.model.likelihoods import Ordinal
from natfit.predictor import Predictor
from natfit.report.drawing import BLUE, COLOURS, GREY, label, legend, name_rows, new_axes, short

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_NAMED = 30  # Levels whose names fit beside a plot.
_MOST_DRAWN = 400  # More levels than this are thinned evenly by rank, which keeps the shape.
_DEVIATIONS_95 = 1.96  # A Gaussian has 95% of its mass within so many.


def plot_term(
    predictor: Predictor, name: str, positive: int | None, ax: "Axes | None"
) -> "Axes | None":
    """The smooths of the column `name`, or else the effects of that group, if it has either.

    Of two classes, they are drawn for the one with the index `positive`.
    """
    if name not in terms.drawable(predictor):
        return None
    scale, sign = _scale(predictor, positive)
    if curves := terms.curves(predictor, name):
        return _plot_curves(curves, scale, sign, new_axes(ax, (4.4, 2.9)))
    table = terms.random_effects(predictor)
    return _plot_levels(table | {"estimate": sign * table["estimate"]}, name, scale, ax)


def _scale(predictor: Predictor, positive: int | None) -> tuple[str, int]:
    """Its name, and its sign beside that of the linear predictor."""
    classes = predictor.classes
    if classes is None:
        return f"Effect on the {'log of the ' * terms.is_on_log_scale(predictor)}mean", 1
    if len(classes) > 2 or positive is None or isinstance(predictor.likelihood, Ordinal):
        return "Effect on the log odds", 1
    return f"Effect on the log odds of {short(classes[positive], 12)}", 2 * positive - 1


def _plot_curves(curves: dict[str, terms.Curve], scale: str, sign: int, ax: "Axes") -> "Axes":
    drawn, names = [], []
    lines = ((name, own, k) for name, own in curves.items() for k in range(len(own.outputs)))
    for (name, curve, output), colour in zip(lines, COLOURS, strict=False):
        band = sign * curve.lower[:, output], sign * curve.upper[:, output]
        ax.fill_between(curve.values, *band, color=colour, alpha=0.2, linewidth=0)
        drawn += ax.plot(curve.values, sign * curve.estimate[:, output], color=colour)
        names.append(short(curve.outputs[output] + name.removeprefix(f"s({curve.axis}):"), 16))
    label(ax, short(curve.axis, 40), scale)
    if len(drawn) > 1:
        legend(ax, drawn, names)
    return ax


def _plot_levels(table: dict[str, Any], group: str, scale: str, ax: "Axes | None") -> "Axes":
    """The group's first term, which is most often its intercept, from the highest level down."""
    groups, names = np.array(table["group"]), np.array(table["term"])
    term = names[groups == group][0]
    rows = np.flatnonzero((groups == group) & (names == term))
    rows, count = rows[np.argsort(-table["estimate"][rows], kind="stable")], len(rows)
    ranks = np.linspace(0, count - 1, min(count, _MOST_DRAWN)).round().astype(int)
    estimates = table["estimate"][rows[ranks]]
    reach = _DEVIATIONS_95 * table["std_error"][rows[ranks]]
    named = count <= _MOST_NAMED
    ax = new_axes(ax, (4.4, max(2.9, 0.9 + 0.16 * count * named)))
    ax.axvline(0, color=GREY, linestyle="--", linewidth=1)
    ax.hlines(ranks, estimates - reach, estimates + reach, color=BLUE, alpha=0.35, linewidth=1)
    ax.plot(estimates, ranks, "o", color=BLUE, markersize=4 if named else 1.5)
    own = "" if term == "intercept" else f"\n({short(term, 20)})"
    label(ax, scale + own, short(group, 30) + ", by rank" * (not named))
    if named:
        name_rows(ax, [short(table["level"][row], 20) for row in rows])
    else:
        ax.invert_yaxis()
    return ax
