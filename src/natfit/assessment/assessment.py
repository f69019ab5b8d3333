"""A model's predictions for rows that it did not train on, and their scores."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from natfit.assessment.influence import Probe, take_rows
from natfit.predictor import Predictor
from natfit.tables import inputs, labels

_FEWEST_ROWS = 10  # For the standard error of a mean to mean anything.


@dataclass(frozen=True, repr=False)
class Assessment:
    """`predictive` and `baseline` are distributions for X's `rows`, whose targets are `truth`.

    The baseline knows nothing of X. For classes, `truth` holds their indices.
    """

    predictor: Predictor
    predictive: Any
    baseline: Any
    truth: np.ndarray
    weights: np.ndarray
    rows: np.ndarray
    probe: Probe
    target: str = "target"

    def __repr__(self) -> str:
        return f"Assessment(loss={self.loss!r}, baseline_loss={self.baseline_loss!r})"

    @cached_property
    def loss(self) -> float:
        """The mean negative log density, in nats."""
        return self.predictive.loss(self.truth, self.weights)

    @cached_property
    def baseline_loss(self) -> float:
        return self.baseline.loss(self.truth, self.weights)

    @cached_property
    def scores(self) -> dict[str, dict[str, float | None]]:
        """The "model" and "baseline" scores. One that is undefined on these rows is None."""
        model = self.predictive.scores(self.truth, self.weights)
        baseline = self.baseline.scores(self.truth, self.weights, baseline=True)
        return {
            side: {name: float(v) if np.isfinite(v) else None for name, v in own.items()}
            for side, own in (("model", model), ("baseline", baseline))
        }

    def verdict(self) -> str:
        """Whether the gain over the baseline is more than chance would give on so many rows."""
        counts = self.weights > 0
        own, plain = (p.log_density(self.truth)[counts] for p in (self.predictive, self.baseline))
        gain = own - plain
        if counts.sum() < _FEWEST_ROWS or not np.isfinite(gain).all():
            return "These rows cannot show whether the model beats the baseline."
        shares = self.weights[counts] / self.weights.sum()
        mean = shares @ gain
        error = np.sqrt(shares**2 @ (gain - mean) ** 2)
        if mean > 2 * error:
            return "The model clearly beats the baseline."
        if mean < -2 * error:
            return "The model does worse than the baseline."
        return "The model is not clearly better than the baseline."


def as_truth(predictor: Predictor, y: Any) -> np.ndarray:
    """Numbers, or the index of each label among the model's classes, with −1 for a stranger."""
    if predictor.classes is None:
        return labels.quantities(y)[:, 0]
    own = labels.labels_of(y)
    return labels.positions(predictor.classes, own.values)[own.codes]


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
    inputs.check_order(X, y=y, sample_weight=sample_weight)
    truth = as_truth(predictor, y)
    if predictor.classes is not None and (truth < 0).any():
        given = labels.labels_of(y)
        stranger = given.values.tolist()[given.codes[truth.argmin()]]
        raise ValueError(f"the model knows no class {stranger!r}")
    weights = labels.weights_of(1 if sample_weight is None else sample_weight, len(truth))
    own, rows = predictor.target, np.arange(len(truth))
    made = predictor.provenance
    marginal = made.marginal if made else predictor.likelihood.marginal(own, truth, weights)
    return Assessment(
        predictor,
        predictor.predictive(X),
        predictor.likelihood.baseline(own, marginal, len(truth)),
        truth,
        weights,
        rows,
        Probe(predictor, partial(take_rows, X, predictor), rows, truth, weights),
        target or str(getattr(y, "name", None) or "target"),
    )
