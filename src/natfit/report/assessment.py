"""A model's predictions for rows that it did not train on, and their scores."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import polars as pl

from natfit.posterior.predictive import ClassPredictive, RealPredictive
from natfit.predictor import Predictor
from natfit.report.influence import Probe, take_rows
from natfit.report.scores import score


@dataclass(frozen=True)
class Assessment:
    """The subject of every plot. `truth` holds class indices, or numbers.

    `predictive` and `baseline` are distributions for the same rows.
    """

    predictor: Predictor
    predictive: Any
    baseline: Any
    truth: np.ndarray
    weights: np.ndarray
    probe: Probe
    target: str = "target"

    @cached_property
    def scores(self) -> dict[str, dict[str, float | None]]:
        """The "model" and "baseline" scores. One that is undefined on these rows is None."""
        model, baseline = score(self.predictive, self.baseline, self.truth, self.weights)
        return {
            side: {name: float(v) if np.isfinite(v) else None for name, v in own.items()}
            for side, own in (("model", model), ("baseline", baseline))
        }

    def verdict(self) -> str:
        """Whether the gain over the baseline is more than chance would give on so many rows."""
        counts = self.weights > 0
        own, plain = (p.log_density(self.truth)[counts] for p in (self.predictive, self.baseline))
        gain = own - plain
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


def distribution(predictor: Predictor, truth: np.ndarray, weights: np.ndarray) -> dict[str, Any]:
    """The target's distribution, as plain data that a model file can keep."""
    if predictor.classes is not None:
        totals = np.bincount(truth, weights, len(predictor.classes))
        return {"shares": (totals / totals.sum()).tolist()}
    mean = np.average(truth, weights=weights)
    variance = np.average((truth - mean) ** 2, weights=weights)
    return {"mean": float(mean), "std": float(variance**0.5)}


def _baseline(known: Mapping[str, Any], rows: int) -> ClassPredictive | RealPredictive:
    """The predictions of someone who knows only the target's `distribution`."""
    if "shares" not in known:
        return RealPredictive(np.full(rows, known["mean"]), np.full(rows, known["std"] or np.nan))
    with np.errstate(divide="ignore"):
        return ClassPredictive(np.tile(np.log(known["shares"]), (rows, 1)))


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
        _baseline(known, len(truth)),
        truth,
        weights,
        Probe(predictor, partial(take_rows, X, predictor), truth, weights),
        target or str(getattr(y, "name", None) or "target"),
    )
