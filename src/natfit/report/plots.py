"""The report's plots. Each draws on `ax`, or on a new figure, and returns the Matplotlib axes."""

from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from natfit.assessment import Assessment
from natfit.report.drawing import BLUE, COLOURS, GREY, label, legend, name_rows, new_axes, short
from natfit.report.term_plots import plot_term
from natfit.report.text import figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_CLASSES = 12
_MOST_BARS = 15
_MOST_DOTS = 2000
_BINS = 12
_FEWEST_IN_BIN = 8
_WILDEST = 6  # In standard deviations. A larger residual is drawn here, to keep the rest visible.
_CROWDED = 10  # Predictions that reach so many times their median are spread out by a log scale.
_SLIGHT_RISE = 0.005  # in nats; smaller ones are drawn small


def plot_calibration(assessment: Assessment, ax: "Axes | None" = None) -> "Axes":
    """Stated probabilities against how often they came true, with 90% ranges."""
    ax = new_axes(ax)
    if assessment.predictor.classes is None:
        stated, happened, rows = _quantile_shares(assessment)
        label(ax, "Level of the quantile", "Share of true values below it")
    else:
        stated, happened, rows = _reliability(assessment)
        classes = assessment.predictor.classes
        event = short(classes[1]) if len(classes) == 2 else "the likeliest class"
        label(ax, f"Predicted probability of {event}", "Share of rows where it was so")
    # Wilson's interval, which stays wide for a share of none or all.
    slack = 1.645**2 / rows
    centre = (happened + slack / 2) / (1 + slack)
    half = np.sqrt(slack * happened * (1 - happened) + slack**2 / 4) / (1 + slack)
    low, high = min(stated.min(), (centre - half).min()), max(stated.max(), (centre + half).max())
    ax.plot([low, high], [low, high], color=GREY, linestyle="--", linewidth=1)
    ax.vlines(stated, centre - half, centre + half, color=BLUE, alpha=0.4)
    ax.plot(stated, happened, "o", color=BLUE, markersize=5)
    return ax


def _quantile_shares(assessment: Assessment) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each tail is judged alone, since a central interval can hold enough and yet lie askew."""
    levels = np.array([0.01, 0.05, *np.arange(1, 10) / 10, 0.95, 0.99])
    pits, weights = _pits(assessment), assessment.weights
    below = np.average(pits[:, None] <= levels, 0, weights)
    return levels, below, np.array(weights.sum() ** 2 / (weights @ weights))


def _pits(assessment: Assessment) -> np.ndarray:
    """Seeded, so that the same rows give the same page."""
    return assessment.predictive.pit(assessment.truth, random_state=0)


def _reliability(assessment: Assessment) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    probabilities, weights = assessment.predictive.probabilities, assessment.weights
    if probabilities.shape[1] == 2:
        stated, happened = probabilities[:, 1], assessment.truth == 1
    else:
        stated, happened = probabilities.max(axis=1), probabilities.argmax(1) == assessment.truth
    # Bins that are even in this angle narrow towards 0 and 1, where rare events crowd.
    angles = np.arcsin(np.sqrt(stated))
    places = (angles - angles.min()) / (np.ptp(angles) or 1)
    bins = _pooled(np.minimum(_BINS * places, _BINS - 1).astype(int))
    total, squares, stated, happened = (
        np.bincount(bins, weights * values) for values in (1, weights, stated, happened)
    )
    used = total > 0
    total = total[used]
    return stated[used] / total, happened[used] / total, total**2 / squares[used]


def _pooled(bins: np.ndarray) -> np.ndarray:
    """The bins, with each that has too few rows to say anything joined to the next."""
    pools, pool, rows = [], 0, 0
    for count in np.bincount(bins):
        pools.append(pool)
        rows += count
        if rows >= _FEWEST_IN_BIN:
            pool, rows = pool + 1, 0
    return np.minimum(pools, max(pool - 1, 0))[bins]


def plot_confusion(assessment: Assessment, ax: "Axes | None" = None) -> "Axes":
    """Rows by true and predicted class. Beyond a dozen classes, the rarest are pooled."""
    classes = assessment.predictor.classes
    if classes is None:
        raise ValueError("a regression has no confusion matrix; use plot_residuals")
    sizes = np.bincount(assessment.truth, assessment.weights, len(classes))
    shown = np.sort(np.argsort(-sizes, kind="stable")[:_MOST_CLASSES])
    names = [short(own) for own in classes[shown]]
    names += ["(the rest)"] * (len(classes) > len(shown))
    place = np.full(len(classes), len(shown))
    place[shown] = np.arange(len(shown))
    counts = np.zeros((len(names), len(names)))
    cells = place[assessment.truth], place[assessment.predictive.likeliest]
    np.add.at(counts, cells, assessment.weights)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-300)

    ax = new_axes(ax)
    ax.pcolormesh(*[np.arange(len(names))] * 2, shares, cmap="Blues", vmin=0, vmax=1)
    size = 10 if len(names) < 7 else 6.5
    for true, predicted in zip(*counts.nonzero(), strict=True):
        colour = "white" if shares[true, predicted] > 0.55 else "black"
        text = figure(counts[true, predicted])
        ax.text(predicted, true, text, ha="center", va="center", color=colour, size=size)
    is_crowded = len(names) * max(map(len, names)) > 45
    slant: dict[str, Any] = {"rotation": 40, "ha": "right"} if is_crowded else {}
    ax.set_xticks(range(len(names)), names, parse_math=False, **slant)
    name_rows(ax, names)
    label(ax, "Predicted", "True")
    return ax


def plot_residuals(assessment: Assessment, ax: "Axes | None" = None) -> "Axes":
    """Each row's quantile residual against its prediction, for an even sample of a large table.

    That is its error as a Gaussian with the same tail probability would have it, so a true model
    gives an even band, even for a skewed or a discrete target.
    """
    from scipy.special import ndtri

    if assessment.predictor.classes is not None:
        raise ValueError("a classifier has no residuals; use plot_confusion")
    ax = new_axes(ax)
    rows = np.random.default_rng(0).permutation(np.flatnonzero(assessment.weights))[:_MOST_DOTS]
    predicted = assessment.predictive.mean[rows]
    residuals = np.clip(ndtri(_pits(assessment)[rows]), -_WILDEST, _WILDEST)
    for level, style in {0.05: ":", 0.5: "--", 0.95: ":"}.items():
        ax.axhline(ndtri(level), color=GREY, linestyle=style, linewidth=1)
    ax.plot(predicted, residuals, ".", color=BLUE, alpha=0.4, mew=0)
    if predicted.min() > 0 and predicted.max() > _CROWDED * np.median(predicted):
        ax.set_xscale("log")
    label(ax, f"Predicted {short(assessment.target)}", "Residual, in standard deviations")
    return ax


def plot_importance(assessment: Assessment, ax: "Axes | None" = None) -> "Axes":
    """How much the log loss rises when each column is shuffled."""
    top = list(assessment.probe.importance.items())[:_MOST_BARS]
    ax = new_axes(ax, (8.0, 0.8 + 0.26 * len(top)))
    ax.barh(range(len(top)), [rise for _, rise in top], color=BLUE, height=0.65)
    ax.set_xlim(right=max(ax.get_xlim()[1], _SLIGHT_RISE))
    name_rows(ax, [short(name, 36) for name, _ in top])
    label(ax, "Rise in log loss when the column is shuffled", "")
    return ax


def plot_effect(assessment: Assessment, column: str, ax: "Axes | None" = None) -> "Axes":
    """The mean prediction as one column varies.

    Every column is drawn to the scale of the leading ones, so that a small effect looks small. A
    smooth is drawn by itself with its 95% band, and a group as each level's effect. For those two,
    the fitted estimator may stand in for `assessment`.
    """
    predictor = getattr(assessment, "predictor_", None) or assessment.predictor
    if own := plot_term(predictor, column, ax):
        return own
    if not isinstance(assessment, Assessment):
        raise ValueError(f"{column!r} has no smooth or random effect, so pass an assessment")
    leading = assessment.probe.leading_effects
    effect = leading.get(column) or assessment.probe.effect(column)
    all_means = np.vstack([each.means for each in (effect, *leading.values())])
    lines, outcome = _outcomes(assessment, all_means)
    ordered = effect.values.dtype.is_numeric() or effect.values.dtype.is_temporal()
    style = "o" if effect.values.dtype.is_temporal() else ".-"  # Weeks go by between two dates.
    ax, drawn = new_axes(ax, (4.4, 2.9)), []
    for means, colour in zip(effect.means[:, lines].T, COLOURS, strict=False):
        if ordered:
            drawn += ax.plot(effect.values.to_numpy(), means, style, color=colour, markersize=4)
        else:
            drawn += ax.plot(means, range(len(means)), "o", color=colour)
    limits = _outcome_limits(assessment, all_means[:, lines])
    if ordered:
        ax.set_ylim(limits)
        label(ax, short(column, 40), outcome)
        _mark_values(ax, effect.values)
    else:
        ax.set_xlim(limits)
        name_rows(ax, [short(level, 28) for level in effect.values])
        ax.grid(axis="y", alpha=0.3)
        label(ax, outcome, short(column, 30))
    if (classes := assessment.predictor.classes) is not None and len(lines) > 1:
        legend(ax, drawn, [short(classes[line], 20) for line in lines])
    return ax


def _outcomes(assessment: Assessment, means: np.ndarray) -> tuple[list[int], str]:
    """Which outputs to draw, and what to call them. Of many classes, those that move the most."""
    classes = assessment.predictor.classes
    if classes is None:
        return [0], f"Mean predicted {short(assessment.target, 20)}"
    if len(classes) == 2:
        return [1], f"Mean probability of {short(classes[1], 16)}"
    return sorted(np.argsort(-np.ptp(means, axis=0))[: len(COLOURS)]), "Mean probability"


def _outcome_limits(assessment: Assessment, means: np.ndarray) -> tuple[float, float]:
    """Never so close that the noise of a model with no skill fills the picture."""
    classify = assessment.predictor.classes is not None
    least = 0.2 * means.mean() if classify else 0.5 * assessment.truth.std()
    centre, reach = (means.min() + means.max()) / 2, 0.55 * max(np.ptp(means), least) or 1
    return centre - reach, centre + reach


def plot_learning_curve(assessment: Assessment, ax: "Axes | None" = None) -> "Axes":
    """The training objective, a sum over rows, and on its own scale any validation loss."""
    history: list[Any] = assessment.predictor.log.history
    ax = new_axes(ax, (8.0, 2.8))
    ax.locator_params(axis="x", integer=True)
    ax.set_xlabel("Step")
    curves = {"objective": "Training objective", "validation": "Validation loss per row"}
    for (key, name), colour in zip(curves.items(), COLOURS, strict=False):
        points = [(entry["step"], entry[key]) for entry in history if entry.get(key) is not None]
        if points:
            own: Any = ax if key == "objective" else ax.twinx()
            own.plot(*zip(*points, strict=True), ".-", color=colour, markersize=4)
            own.set_ylabel(name, color=colour)
            own.spines["top"].set_visible(False)
    return ax


def _mark_values(ax: "Axes", values: pl.Series) -> None:
    if values.dtype in (pl.Date, pl.Datetime):
        from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

        ax.xaxis.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=7))
        ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    elif values.dtype.is_numeric():
        ax.locator_params(axis="x", nbins=6, integer=len(values) < 6)
