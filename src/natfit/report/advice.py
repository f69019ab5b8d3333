"""What a model is good for, and what a threshold would do, in words for a terminal or a page."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from natfit.assessment import Assessment
from natfit.assessment.decisions import trade_offs
from natfit.assessment.scored import Scored, unfamiliar_in
from natfit.cells.names import figure, listed, quoted
from natfit.report.text import amount, percent

# These only choose between true sentences. All are round figures.
_SELDOM = 1 / 3  # A class is hardly predicted if it is so for under this share of its count.
_TOP = 0.1  # The share of the rows that a short list has.
_SHARP = 0.5  # The R² from which single predictions are worth quoting.
_BLUNT = 0.01  # The R² below which the mean is no better than the baseline's.


def purpose(assessment: Assessment) -> str:
    """The report's opening. Second scores are what new rows will meet, so they come first."""
    own: Scored = assessment
    subject = "The model"
    if assessment.second_scores:
        own = second = assessment.second_scores[0]
        subject = f"For {unfamiliar_in(second.kind, second.column)}, the model"
    target, classes = quoted(assessment.target), assessment.predictor.classes
    if (standing := own.standing()) is None:
        return f"These rows cannot show what the model is good for in predicting {target}."
    if standing < 1:
        return (
            f"{subject} should not be relied on for {target}: it is not shown to do better than a "
            "guess that ignores the other columns."
        )
    if classes is None:
        return f"{subject} {_for_a_number(own, target)}."
    if own.decision.positive is None or not own.has_rows_of_interest:
        return f"{subject} {_for_classes(own, target)}."
    return f"{subject} {_for_one_class(own, target, classes, own.decision.positive)}."


def _for_a_number(own: Scored, target: str) -> str:
    model, baseline = own.scores["model"], own.scores["baseline"]
    errors = model["rmse"] or 0.0, baseline["rmse"] or 0.0
    explained = 1 - (errors[0] / errors[1]) ** 2 if errors[1] else 0.0
    off = "typically off by {}, against {} for a guess that ignores the other columns"
    off = off.format(*(figure(float(f"{error:.3g}")) for error in errors))
    if explained >= _SHARP:
        return f"is good for estimating each row's {target}: it is {off}"
    if explained >= _BLUNT:
        return (
            f"is good for averages and likely ranges of {target}, more than for single values: "
            f"those are {off}"
        )
    return f"is good for likely ranges of {target}, but not for single values: those are {off}"


def _for_classes(own: Scored, target: str) -> str:
    model, baseline = (percent(own.scores[side]["accuracy"] or 0) for side in ("model", "baseline"))
    right = f"it is right for {model} of rows, against {baseline} for always naming the commonest"
    if own.is_more_accurate():
        return f"is good for choosing each row's {target}: {right}"
    return f"is good for the chances of each {target}, but not for choosing one: {right}"


def _for_one_class(own: Scored, target: str, classes: np.ndarray, positive: int) -> str:
    rows = f"rows whose {target} is {quoted(classes.tolist()[positive])}"
    catch, threshold = own.catch(positive), own.decision.threshold
    chance = catch.hits / catch.rows
    if catch.precision > chance and positive not in neglected(own):
        rule = "" if threshold is None else f"at a threshold of {figure(threshold)}, "
        return (
            f"is good for finding {rows}: {rule}it catches {percent(catch.recall)} of them, and "
            f"is right for {percent(catch.precision)} of the rows that it flags, where chance "
            f"would give {percent(chance)}"
        )
    return (
        f"is good for ranking, more than for a yes or no: the {percent(_TOP)} of rows that it "
        f"ranks highest hold {percent(own.ranking.gain(_TOP))} of the {rows}"
    )


def neglected(own: Scored) -> list[int]:
    """The classes that are hardly ever the likeliest: that of interest, or with none, any."""
    if own.decision.threshold is not None:
        return []
    count = own.predictive.probabilities.shape[1]
    flagged, true = (np.bincount(each, own.weights, count) for each in (own.predicted, own.truth))
    found = np.flatnonzero(flagged < _SELDOM * true).tolist()
    return [index for index in found if own.decision.positive in (None, index)]


def neglect_words(assessment: Assessment) -> str | None:
    classes, positive = assessment.predictor.classes, assessment.decision.positive
    if classes is None or not (indices := neglected(assessment)):
        return None
    if positive is None:
        return f"The model hardly ever predicts {listed(classes[indices].tolist())}."
    catch = assessment.catch(positive)
    return (
        f"The model hardly ever predicts {quoted(classes.tolist()[positive])}, which is seldom "
        f"the likeliest class: it catches {amount(catch.caught)} of {amount(catch.hits)}."
    )


def rule_words(facts: Mapping[str, Any]) -> str:
    """From a decision's description."""
    when = "it is the likeliest"
    if facts["threshold"] is not None:
        when = f"its probability is at least {figure(facts['threshold'])}"
    if facts["costs"] is not None:
        when += ", since a false alarm costs {} and a miss {}".format(*map(figure, facts["costs"]))
    return f"The class of interest is {quoted(facts['positive'])}. It is predicted where {when}."


def threshold_records(assessment: Assessment) -> list[dict[str, float]]:
    """What each of several thresholds would do. Each count is a sum of weights."""
    names = ("flagged", "caught", "missed", "false_alarms", "precision", "recall")
    decision = assessment.decision
    return [
        {"threshold": threshold}
        | {name: getattr(catch, name) for name in names}
        | ({"cost": catch.cost(*decision.costs)} if decision.costs else {})
        for threshold, catch in trade_offs(assessment.ranking, decision.threshold).items()
    ]


def threshold_table(records: list[dict[str, float]]) -> list[list[str]]:
    """A row of titles, and then one for each record."""
    styles = {"threshold": figure, "cost": figure, "precision": percent, "recall": percent}
    titles = [name.replace("_", " ").capitalize() for name in records[0]]
    rows = [[styles.get(name, amount)(value) for name, value in own.items()] for own in records]
    return [titles, *rows]
