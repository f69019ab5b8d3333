"""A model's predictions for rows that it did not train on, and their scores."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from natfit.assessment.decisions import revised
from natfit.assessment.effects import Effects, Population
from natfit.assessment.influence import Probe, take_rows
from natfit.assessment.scored import Scored, SecondScore, unfamiliar_in
from natfit.distributions.decision import Decision
from natfit.model.likelihoods.constant import baseline_beside, marginal_beside
from natfit.predictor import Predictor
from natfit.tables import inputs, labels
from natfit.tables.offsets import offsets_in


@dataclass(frozen=True, repr=False)
class Assessment(Scored):
    """A model's predictions for rows that it did not train on, with their scores.

    It comes from `assess`, or from an estimator's `fit_and_assess`.

    Attributes
    ----------
    scores : dict
        The scores of the "model", and of a "baseline" that knows nothing of X.
    predictive, baseline : distribution
        What each of those predicts for the scored rows.
    rows, truth, weights : array
        Those rows' positions in X, their targets and their weights. A class is given by its index.
    second_scores : tuple
        Scores for new levels of a column, or for later dates, where those are much worse.

    Examples
    --------
    >>> from natfit import LinearClassifier
    >>> X, y = [[x] for x in range(30)], ["ok"] * 20 + ["bad"] * 10
    >>> assessment = LinearClassifier().fit_and_assess(X, y)
    >>> assessment.verdict()
    'The model clearly beats the baseline.'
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
    population: Population | None = None  # For effects. With none, the scored rows serve.

    def __repr__(self) -> str:
        return f"Assessment(loss={self.loss!r}, baseline_loss={self.baseline_loss!r})"

    def _repr_html_(self) -> str:
        """For a notebook: a table of the scores, and one for each second score."""
        tables = [self._as_table("held-out rows", self.verdict())]
        tables += [own._as_table(unfamiliar_in(own.kind, own.column)) for own in self.second_scores]
        return "".join(own._repr_html_() for own in tables)

    @cached_property
    def decision(self) -> Decision:  # type: ignore[override]
        """The model's own. Of two classes, that of interest is by default the rarer."""
        own, classes = decision_of(self.predictor), self.predictor.classes
        if classes is None or not self._has_one_class_a_row:
            return own
        return own.or_rarer(np.bincount(self.truth, self.weights, len(classes)))

    @cached_property
    def effects(self) -> Effects:
        population = self.population or Population(self.rows, self.weights)
        return Effects(self.predictor, self.probe.features_at, population)

    def deciding(
        self,
        positive: Any = None,
        threshold: float | None = None,
        costs: Sequence[float] | None = None,
    ) -> "Assessment":
        """The same probabilities, scored and plotted for a class of interest and a rule.

        Parameters
        ----------
        positive : class, optional
            The class of interest. Of two, the default is the rarer.
        threshold : float, optional
            Predict that class where its probability is at least this.
        costs : (float, float), optional
            The costs of a false alarm and of a miss. They set the threshold of least expected cost.

        Returns
        -------
        Assessment
            A new one. The estimator is not changed.

        Examples
        --------
        >>> from natfit import LinearClassifier
        >>> X, y = [[0], [1], [2], [3], [4], [5]], ["ok", "ok", "bad", "ok", "ok", "bad"]
        >>> assessment = assess(LinearClassifier().fit(X, y), X, y)
        >>> assessment.deciding("bad", costs=(1, 20)).scores["model"]["recall"]
        1.0
        """
        classes = self.predictor.classes
        if classes is None or not self._has_one_class_a_row:
            raise ValueError("a decision needs a classifier, and one true class for each row")
        decision = revised(self.decision, classes, positive, threshold, costs)
        seconds = tuple(replace(own, decision=decision) for own in self.second_scores)
        predictor = replace(self.predictor, decision=decision)
        return replace(self, predictor=predictor, second_scores=seconds)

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
        if outcome := self._against_baseline():
            return f"The model {outcome}."
        return "These rows cannot show whether the model beats the baseline."


def decision_of(predictor: Predictor) -> Decision:
    """With the rarer of two classes as that of interest, if the model knows which that is."""
    made = predictor.provenance
    if made is None or predictor.classes is None:
        return predictor.decision
    return predictor.decision.or_rarer(made.marginal.mean)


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

    Parameters
    ----------
    model : estimator
        A fitted natfit model of one target.
    X : array, sparse matrix or frame
        The rows to score.
    y : array of shape (rows,)
        Their true classes or values.
    sample_weight : array of shape (rows,), optional
        How much each row counts.
    target : str, optional
        What the plots call the target. The default is the name of `y`.

    Returns
    -------
    Assessment

    Examples
    --------
    >>> from natfit import LinearClassifier
    >>> model = LinearClassifier().fit([[x] for x in range(30)], ["ok"] * 20 + ["bad"] * 10)
    >>> assess(model, [[2.5], [8.5], [27.5]], ["ok", "ok", "bad"]).scores["model"]["recall"]
    1.0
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
