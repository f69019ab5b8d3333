"""The report's plots. Each draws on `ax`, or on a new figure, and returns the Matplotlib axes."""

from typing import TYPE_CHECKING, Any

import numpy as np
from rich.cells import cell_len

from natfit.assessment import Assessment
from natfit.model.likelihoods.parametric import Parametric
from natfit.report.drawing import (
    BLUE,
    COLOURS,
    GREY,
    as_percent,
    label,
    legend,
    name_rows,
    new_axes,
    short,
    whole_ticks,
)
from natfit.report.parameters import documented_plot
from natfit.report.text import DIGIT_EMS, amount

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_CLASSES = 12
_LETTER = DIGIT_EMS / 72  # A digit's width in inches, for each point of its size.
_MOST_BARS = 15
_MOST_DOTS = 2000
_BINS = 12
_FEWEST_IN_BIN = 8
_WILDEST = 6  # In standard deviations. A larger residual is drawn here, to keep the rest visible.
_CROWDED = 10  # Predictions that reach so many times their median are spread out by a log scale.
_SLIGHT_RISE = 0.005  # In nats. Smaller ones are drawn small.
_DEVIATIONS_90 = 1.645  # A Gaussian has 90% of its mass within so many.


@documented_plot
def plot_calibration(assessment: Assessment, ax: "Axes | None" = None) -> "Axes":
    """Draw stated probabilities against how often they came true, with 90% ranges.

    Parameters
    ----------
    {shared}

    {returns}

    Examples
    --------
    {classified}
    >>> plot_calibration(assessment).get_xlabel()
    'Predicted probability of bad'
    """
    ax = new_axes(ax)
    if assessment.predictor.classes is None:
        stated, happened, rows = _quantile_shares(assessment)
        label(ax, "Level of the quantile", "Share of true values below it")
    else:
        stated, happened, rows = _reliability(assessment)
        classes = assessment.predictor.classes
        positive = assessment.decision.positive
        event = "the likeliest class" if positive is None else short(classes[positive], 20)
        label(ax, f"Predicted probability of {event}", "Share of rows where it was so")
    as_percent(ax.xaxis, ax.yaxis)
    # Wilson's interval, which stays wide for a share of none or all.
    slack = _DEVIATIONS_90**2 / rows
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
    if (positive := assessment.decision.positive) is not None:
        stated, happened = probabilities[:, positive], assessment.truth == positive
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


@documented_plot
def plot_confusion(assessment: Assessment, ax: "Axes | None" = None) -> "Axes":
    """Draw the rows by true and predicted class, with any class of interest first.

    Beyond a dozen classes, the rarest are pooled.

    Parameters
    ----------
    assessment : Assessment
        Of a classifier.
    {shared}

    {returns}

    Examples
    --------
    {classified}
    >>> [name.get_text() for name in plot_confusion(assessment).get_yticklabels()]
    ['bad', 'ok']
    """
    classes = assessment.predictor.classes
    if classes is None:
        raise ValueError("a regression has no confusion matrix; use plot_residuals")
    sizes = np.bincount(assessment.truth, assessment.weights, len(classes))
    is_other = np.arange(len(classes)) != assessment.decision.positive
    shown = np.sort(np.lexsort((-sizes, is_other))[:_MOST_CLASSES])
    shown = shown[np.argsort(is_other[shown], kind="stable")]
    names = [short(own, 16) for own in classes[shown]]
    names += ["(the rest)"] * (len(classes) > len(shown))
    place = np.full(len(classes), len(shown))
    place[shown] = np.arange(len(shown))
    counts = np.zeros((len(names), len(names)))
    cells = place[assessment.truth], place[assessment.predicted]
    np.add.at(counts, cells, assessment.weights)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-300)

    texts = {at: amount(own) for at, own in np.ndenumerate(counts) if own or len(names) == 2}
    # The figure grows until each cell holds its count, and its name if that can stay level.
    widest, longest = max(map(len, texts.values())), max(map(cell_len, names))
    size = 10 if len(names) < 7 else 7.5
    side = max(len(names) * (widest + 1) * size * _LETTER, 2.9)
    is_crowded = len(names) * (longest + 1) * 10 * _LETTER > side
    margin = longest * 10 * _LETTER + 0.5
    ax = new_axes(ax, (max(side + margin, 4.4), 2.8 + (margin if is_crowded else 0.6)))
    ax.pcolormesh(*[np.arange(len(names))] * 2, shares, cmap="Blues", vmin=0, vmax=1)
    for (true, predicted), text in texts.items():
        colour = "white" if shares[true, predicted] > 0.55 else "black"
        ax.text(predicted, true, text, ha="center", va="center", color=colour, size=size)
    ax.set_xticks(range(len(names)), names, parse_math=False, rotation=90 * is_crowded)
    name_rows(ax, names)
    label(ax, "Predicted", "True")
    return ax


@documented_plot
def plot_residuals(assessment: Assessment, ax: "Axes | None" = None) -> "Axes":
    """Draw each row's quantile residual against its prediction, for up to 2,000 rows.

    That is its error as a Gaussian with the same tail probability would have it, so a true model
    gives an even band, even for a skewed or a discrete target.

    Parameters
    ----------
    assessment : Assessment
        Of a regressor.
    {shared}

    {returns}

    Examples
    --------
    {regressed}
    >>> plot_residuals(assessment).get_ylabel()
    'Residual, in standard deviations'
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
        ax.tick_params(axis="x", which="minor", labelbottom=False)
    label(ax, f"Predicted {short(assessment.target)}", "Residual, in standard deviations")
    return ax


@documented_plot
def plot_importance(assessment: Assessment, ax: "Axes | None" = None) -> "Axes":
    """Draw how much the log loss rises when each column is shuffled.

    Parameters
    ----------
    {shared}

    {returns}

    Examples
    --------
    {regressed}
    >>> [name.get_text() for name in plot_importance(assessment).get_yticklabels()]
    ['x0']
    """
    top = list(assessment.probe.importance.items())[:_MOST_BARS]
    ax = new_axes(ax, (4.4, 0.8 + 0.22 * len(top)))
    ax.barh(range(len(top)), [rise for _, rise in top], color=BLUE, height=0.65)
    ax.set_xlim(right=max(ax.get_xlim()[1], _SLIGHT_RISE))
    label(ax, "Rise in log loss when shuffled", "")
    name_rows(ax, [short(name) for name, _ in top])
    return ax


@documented_plot
def plot_learning_curve(assessment: Assessment, ax: "Axes | None" = None) -> "Axes":
    """Draw the loss at each step of training: on the training rows, on rows set aside, or both.

    Both are drawn where both are known per row, so that they share a scale.

    Parameters
    ----------
    {shared}

    {returns}

    Examples
    --------
    {classified}
    >>> plot_learning_curve(assessment).get_xlabel()
    'Step'
    """
    log, likelihood = assessment.predictor.log, assessment.predictor.likelihood
    history: list[Any] = log.history
    aside = [(r["step"], r["validation"]) for r in history if "validation" in r]
    curves = {"Rows set aside": aside} if aside else {}
    # Such a likelihood's objective leaves out a term that its held-out loss has.
    is_comparable = log.weight and not (isinstance(likelihood, Parametric) and likelihood.reweights)
    quantity = "Loss per row" if curves or log.weight else "Loss over all the rows"
    if is_comparable or not curves:
        points = [(r["step"], r["objective"] / r.get("rows", log.weight or 1)) for r in history]
        curves = {"Training, with the prior": points} | curves
    ax, drawn = new_axes(ax, (4.4, 2.9)), []
    for points, colour in zip(curves.values(), COLOURS, strict=False):
        drawn += ax.plot(*np.reshape(points, (-1, 2)).T, ".-", color=colour, markersize=4)
    whole_ticks(ax)
    ax.ticklabel_format(axis="y", style="plain", useOffset=False)
    label(ax, "Step", quantity)
    legend(ax, drawn, list(curves))
    return ax
