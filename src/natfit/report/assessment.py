"""A model's predictions for rows that it did not train on, and their scores."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from natfit.predictor import Predictor
from natfit.report.influence import Probe
from natfit.report.text import figure

_TITLES = {"loss": "Log loss", "accuracy": "Accuracy", "auc": "AUC", "rmse": "RMSE", "r2": "R²"}


@dataclass(frozen=True)
class Guess:
    """What scoring needs of a predictive distribution, row by row."""

    point: np.ndarray  # the likeliest class's index, or the mean
    log_density: np.ndarray  # of the truth

    @classmethod
    def of(cls, predictive: Any, truth: np.ndarray) -> "Guess":
        classify = hasattr(predictive, "probabilities")
        point = predictive.probabilities.argmax(axis=1) if classify else predictive.mean
        return cls(np.asarray(point), np.asarray(predictive.log_density(truth), np.float64))

    @classmethod
    def from_distribution(cls, known: Mapping[str, Any], truth: np.ndarray) -> "Guess":
        """The guess of someone who knows only the target's `distribution`."""
        if "shares" in known:
            shares = np.asarray(known["shares"])
            with np.errstate(divide="ignore"):
                return cls(np.full(len(truth), shares.argmax()), np.log(shares)[truth])
        std = known["std"] or np.nan
        log_density = -0.5 * ((truth - known["mean"]) / std) ** 2 - np.log(std * (2 * np.pi) ** 0.5)
        return cls(np.full(len(truth), known["mean"]), log_density)


def distribution(predictor: Predictor, truth: np.ndarray, weights: np.ndarray | None) -> dict:
    """The target's distribution, as plain data that a model file can keep."""
    if predictor.classes is not None:
        totals = np.bincount(truth, weights, len(predictor.classes))
        return {"shares": (totals / totals.sum()).tolist()}
    mean = np.average(truth, weights=weights)
    return {
        "mean": float(mean),
        "std": float(np.average((truth - mean) ** 2, weights=weights) ** 0.5),
    }


@dataclass(frozen=True)
class Assessment:
    """The subject of every plot. `truth` holds class indices, or numbers."""

    predictor: Predictor
    predictive: Any
    truth: np.ndarray
    weights: np.ndarray
    baseline: Guess
    probe: Probe
    target: str = "target"

    @cached_property
    def guess(self) -> Guess:
        return Guess.of(self.predictive, self.truth)

    @cached_property
    def scores(self) -> dict[str, dict[str, float | None]]:
        """The "model" and "baseline" scores. One that is undefined on these rows is None."""
        model, baseline = self._score(self.guess), self._score(self.baseline)
        if self.predictor.task == "classify":
            model["auc"] = _auc(self.predictive.probabilities, self.truth, self.weights)
            baseline["auc"] = 0.5
        return {
            side: {name: float(v) if np.isfinite(v) else None for name, v in scores.items()}
            for side, scores in (("model", model), ("baseline", baseline))
        }

    def _score(self, guess: Guess) -> dict[str, float]:
        counts = self.weights > 0

        def mean(values: np.ndarray) -> float:
            return float(np.average(values[counts], weights=self.weights[counts]))

        loss = -mean(guess.log_density)
        if self.predictor.task == "classify":
            return {"loss": loss, "accuracy": mean(guess.point == self.truth)}
        error = mean((guess.point - self.truth) ** 2)
        variance = mean((self.truth - mean(self.truth)) ** 2)
        return {"loss": loss, "rmse": error**0.5, "r2": 1 - error / (variance or np.nan)}

    def verdict(self) -> str:
        """Whether the gain over the baseline is more than chance would give on so many rows."""
        counts = self.weights > 0
        gain = (self.guess.log_density - self.baseline.log_density)[counts]
        if counts.sum() < 10 or not np.isfinite(gain).all():
            return "These rows cannot show whether the model beats the baseline."
        shares = self.weights[counts] / self.weights.sum()
        mean = shares @ gain
        error = np.sqrt(shares**2 @ (gain - mean) ** 2)
        if mean > 2 * error:
            return "The model clearly beats the baseline."
        if mean < -2 * error:
            return "The model does worse than the baseline."
        return "The model is not clearly better than the baseline."


def score_rows(scores: Mapping[str, Any]) -> list[tuple[str, str, str]]:
    """Each score's title, and its value for the model and the baseline, ready to show."""

    def shown(name: str, side: str) -> str:
        value = scores[side][name]
        if value is None or name in ("loss", "rmse"):
            return figure(value)
        return f"{value:.1%}" if name == "accuracy" else f"{value:z.3f}"

    names = filter(scores["model"].__contains__, _TITLES)
    return [(_TITLES[name], shown(name, "model"), shown(name, "baseline")) for name in names]


def _auc(probabilities: np.ndarray, truth: np.ndarray, weights: np.ndarray) -> float:
    """The area under the ROC curve; with more classes, the mean of each against the rest."""
    present = np.flatnonzero(np.bincount(truth, weights))
    if len(present) < 2:
        return np.nan
    areas = []
    for label in present[1:] if probabilities.shape[1] == 2 else present:
        _, rank = np.unique(probabilities[:, label], return_inverse=True)
        hits = np.bincount(rank, weights * (truth == label))
        others = np.bincount(rank, weights * (truth != label))
        areas.append(hits @ (others.cumsum() - others / 2) / (hits.sum() * others.sum()))
    return float(np.mean(areas))


def as_truth(predictor: Predictor, target: pl.Series) -> np.ndarray:
    """Numbers, or the index of each label among the model's classes, with -1 for a stranger."""
    if predictor.classes is None:
        return target.cast(pl.Float64).to_numpy()
    index = {label: position for position, label in enumerate(predictor.classes.tolist())}
    labels = target.unique()
    positions = pl.Series([index.get(label, -1) for label in labels], dtype=pl.Int64)
    return target.replace_strict(labels, positions).to_numpy()


def assess(
    model: Any, X: Any, y: Any, sample_weight: Any = None, target: str | None = None
) -> Assessment:
    """Score a fitted estimator on rows that it did not train on, for the plots and the report.

    >>> assessment = assess(model, X_test, y_test)  # doctest: +SKIP
    >>> plot_calibration(assessment).figure.savefig("calibration.png")  # doctest: +SKIP
    """
    predictor = model if isinstance(model, Predictor) else model.predictor_
    if np.ndim(y) != 1:
        raise ValueError("the report covers one target; y has several")
    labels = y if isinstance(y, pl.Series) else pl.Series(np.asarray(y).tolist())
    truth = as_truth(predictor, labels.alias(""))
    if predictor.classes is not None and (truth < 0).any():
        raise ValueError(f"the model knows no class {labels[int(truth.argmin())]!r}")
    weights = np.ones(len(truth)) if sample_weight is None else np.asarray(sample_weight, float)
    known = predictor.notes.get("distribution") or distribution(predictor, truth, weights)
    return Assessment(
        predictor,
        predictor.predictive(X),
        truth,
        weights,
        Guess.from_distribution(known, truth),
        Probe(predictor, X, truth, weights, np.arange(len(truth))),
        target or str(getattr(y, "name", None) or "target"),
    )
