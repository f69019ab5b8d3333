"""A model's predictions for rows that it did not train on, and their scores."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from natfit.assessment.influence import Probe, take_rows
from natfit.assessment.scored import Scored, SecondScore, unfamiliar_in
from natfit.model.likelihoods.constant import baseline_beside, marginal_beside
from natfit.predictor import Predictor
from natfit.tables import inputs, labels
from natfit.tables.offsets import offsets_in


@dataclass(frozen=True, repr=False)
class Assessment(Scored):
    """`predictive` and `baseline` are distributions for X's `rows`, whose targets are `truth`.

    The baseline knows nothing of X. For classes, `truth` holds their indices. `second_scores` are
    for new levels of a column, or for later dates, where those score much worse.
    """

    predictor: Predictor
    predictive: Any
    baseline: Any
    truth: np.ndarray
    weights: np.ndarray
    rows: np.ndarray
    probe: Probe
    target: str = "target"
    second_scores: tuple[SecondScore, ...] = ()

    def __repr__(self) -> str:
        return f"Assessment(loss={self.loss!r}, baseline_loss={self.baseline_loss!r})"

    def _repr_html_(self) -> str:
        """For a notebook: a table of the scores, and one for each second score."""
        tables = [self._as_table("held-out rows", self.verdict())]
        tables += [own._as_table(unfamiliar_in(own.kind, own.column)) for own in self.second_scores]
        return "".join(own._repr_html_() for own in tables)

    def describe(self) -> dict[str, Any]:
        """The count of rows and the scores, with any second scores, as JSON."""
        seconds = [own.describe() for own in self.second_scores]
        facts = {"rows": len(self.truth), **self.scores}
        return facts | ({"second_scores": seconds} if seconds else {})

    def verdict(self) -> str:
        """Whether the gain over the baseline is more than chance would give on so many rows.

        Where there are second scores, the first flatters the model, and they give the verdict.
        """
        if self.second_scores:
            return " ".join(own.verdict() for own in self.second_scores)
        if outcome := self._against_baseline(np.arange(len(self.truth))):
            return f"The model {outcome}."
        return "These rows cannot show whether the model beats the baseline."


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
    known = predictor.likelihood, offsets_in(predictor.encoding, X), own
    marginal = made.marginal if made else marginal_beside(*known, truth, weights)
    return Assessment(
        predictor,
        predictor.predictive(X),
        baseline_beside(*known, marginal, len(truth)),
        truth,
        weights,
        rows,
        Probe(predictor, partial(take_rows, X, predictor), rows, truth, weights),
        target or str(getattr(y, "name", None) or "target"),
    )
