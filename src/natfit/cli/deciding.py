"""`--positive`, `--threshold` and `--costs`, and what `fit` and `evaluate` say of them."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from natfit.assessment import Assessment
from natfit.assessment.assessment import decision_of
from natfit.assessment.decisions import revised, rule_from
from natfit.cells.names import listed
from natfit.cli import terminal
from natfit.distributions.decision import Decision
from natfit.files import FileExamples
from natfit.predictor import Predictor
from natfit.report import advice


class Choice(NamedTuple):
    """Each field is the option of that name."""

    positive: str | None
    threshold: float | None
    costs: list[float] | None

    @classmethod
    def typed(cls, positive: str | None, threshold: float | None, costs: str | None) -> "Choice":
        try:
            numbers = None if costs is None else [float(word) for word in costs.split(",")]
        except ValueError:
            raise ValueError(f"--costs takes two numbers, such as 1,10, not {costs!r}") from None
        rule_from(threshold, numbers)
        return cls(positive, threshold, numbers)

    def check(self, examples: FileExamples) -> None:
        """Refuse, before any training, what the model could not take."""
        if examples.task != "classify":
            self._refuse_for_a_number()
        else:
            classes = np.array(examples.target.unique().sort().to_list(), object)
            self._revised(Decision().or_rarer(np.ones(len(classes))), classes)

    def for_predicting(self, predictor: Predictor) -> Predictor:
        if predictor.classes is None:
            self._refuse_for_a_number()
            return predictor
        return replace(predictor, decision=self._revised(decision_of(predictor), predictor.classes))

    def for_saving(self, assessment: Assessment) -> Assessment:
        """With the decision, and the scores that follow from it, in its predictor."""
        made = assessment.predictor.provenance
        if assessment.predictor.classes is None or made is None:
            return assessment
        decided = assessment.deciding(*self)
        made = replace(made, held_out=decided.describe())
        return replace(decided, predictor=replace(decided.predictor, provenance=made))

    def _revised(self, decision: Decision, classes: np.ndarray) -> Decision:
        if decision.positive is None and self.positive is None and any(self):
            names = listed(classes.tolist())
            raise ValueError(f"say which class the rule is for with --positive: one of {names}")
        return revised(decision, classes, *self)

    def _refuse_for_a_number(self) -> None:
        for name, value in self._asdict().items():
            if value is not None:
                raise ValueError(f"--{name} needs a model of classes, but this one is of a number")


def decision_lines(assessment: Assessment) -> Iterator[str]:
    """The rule and, if it neglects a class, what a threshold would do."""
    classes, decision = assessment.predictor.classes, assessment.decision
    if classes is not None and decision.positive is not None:
        yield advice.rule_words(decision.describe(classes))
    if not (neglect := advice.neglect_words(assessment)):
        return
    if decision.positive is None:
        yield f"{neglect} With --positive CLASS, you see what a threshold would catch."
        return
    yield from (neglect, "A lower threshold would catch more of these rows:")
    yield from terminal.table(advice.threshold_table(advice.threshold_records(assessment)), True)
    yield "Set one with --threshold P, or with --costs FALSE_ALARM,MISS."


def decision_facts(assessment: Assessment) -> dict[str, Any]:
    """For JSON."""
    classes, decision = assessment.predictor.classes, assessment.decision
    if classes is None or decision.positive is None:
        return {}
    thresholds = advice.threshold_records(assessment)
    return {"decision": decision.describe(classes), "thresholds": thresholds}
