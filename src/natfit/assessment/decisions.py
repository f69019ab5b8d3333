"""From the user's class, threshold or costs to a `Decision`, and thresholds worth comparing."""

import math
from collections.abc import Sequence
from dataclasses import replace
from decimal import ROUND_FLOOR, Context
from typing import Any

import numpy as np

from natfit.cells.names import listed, quoted
from natfit.distributions.decision import Decision
from natfit.distributions.ranking import Catch, Ranking
from natfit.tables import labels

_RECALLS = (0.1, 0.25, 0.5, 0.75, 0.9, 0.97)  # Round figures, from a short list to nearly all.
_TWO_DIGITS = Context(prec=2, rounding=ROUND_FLOOR)  # Down, so that no row is lost by rounding.
_SUREST = 0.99


def revised(
    decision: Decision,
    classes: np.ndarray,
    positive: Any = None,
    threshold: float | None = None,
    costs: Sequence[float] | None = None,
) -> Decision:
    """`decision`, with whatever is given in place of its own. `positive` is one of `classes`."""
    rule = rule_from(threshold, costs)
    index = decision.positive if positive is None else index_of(positive, classes)
    if rule is None:
        if decision.threshold is not None and index != decision.positive:
            own = quoted(decision.describe(classes)["positive"])
            raise ValueError(
                f"the model's threshold is for {own}, so {quoted(positive)} needs a threshold or "
                "costs of its own"
            )
        return replace(decision, positive=index)
    if index is None:
        raise ValueError(f"name the positive class that the rule is for: one of {listed(classes)}")
    return replace(rule, positive=index)


def rule_from(threshold: float | None, costs: Sequence[float] | None) -> Decision | None:
    """Flagging a row is the cheaper choice from where p × miss = (1 − p) × false alarm."""
    if costs is not None:
        if threshold is not None:
            raise ValueError("give a threshold or costs, not both: the costs set the threshold")
        if len(costs) != 2 or not all(0 < cost < math.inf for cost in costs):
            raise ValueError("costs are two numbers above 0: a false alarm's, and then a miss's")
        false_alarm, miss = map(float, costs)
        return Decision(None, false_alarm / (false_alarm + miss), (false_alarm, miss))
    if threshold is not None and not 0 < threshold < 1:
        raise ValueError(f"a threshold lies between 0 and 1, such as 0.1, not {threshold:g}")
    return None if threshold is None else Decision(None, float(threshold))


def index_of(label: Any, classes: np.ndarray) -> int:
    (index,) = labels.positions(classes, np.array([label], object))
    if index < 0:
        raise ValueError(f"the positive class {quoted(label)} is none of {listed(classes)}")
    return int(index)


def trade_offs(ranking: Ranking, own: float | None) -> dict[float, Catch]:
    """Thresholds from the highest down: one half, the model's `own`, and some between extremes."""
    places = np.searchsorted(ranking.recalls, _RECALLS) if ranking.hits.any() else np.arange(0)
    chances = (min(float(ranking.chances[place]), _SUREST) for place in places)
    rounded = [float(_TWO_DIGITS.create_decimal(chance)) for chance in chances if chance > 0]
    # Of thresholds that flag the same rows, the last of these is kept.
    distinct = {ranking.at(each): each for each in (*rounded, 0.5, own or 0.5)}
    return {each: catch for catch, each in sorted(distinct.items(), key=lambda pair: -pair[1])}
