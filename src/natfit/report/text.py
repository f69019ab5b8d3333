"""Users' text and the models' figures, as a terminal, a plot or a page may show them."""

import math
import re
from collections.abc import Mapping
from typing import Any

from natfit.assessment.scored import unfamiliar_in
from natfit.cells.names import counted, figure, quoted

# Control characters act on a terminal and are illegal in SVG; direction marks reorder a line.
_UNPRINTABLE = re.compile(
    r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
_TITLES = {
    "loss": "Log loss",
    "accuracy": "Accuracy",
    "auc": "AUC",
    "average_precision": "Average precision",
    "precision": "Precision",
    "recall": "Recall",
    "cost": "Cost per row",
    "crps": "CRPS",
    "rmse": "RMSE",
    "r2": "R²",
    "coverage": "In 90% interval",
}
DIGIT_EMS = 0.64  # A digit's width in Matplotlib's own font, which is a wide one.
_SHARES = ("accuracy", "precision", "recall", "coverage")


def printable(text: object, width: int | None = None) -> str:
    shown = _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], str(text))
    return shown if width is None or len(shown) <= width else f"{shown[: width - 1]}…"


def amount(value: float) -> str:
    """A count of rows, which weights can make fractional."""
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def percent(share: float) -> str:
    """Two significant digits, or more where those would round up to the whole."""
    if math.isnan(share):
        return "-"
    digits = 2
    while share < 1 and float(f"{share:.{digits}g}") == 1:
        digits += 1
    return f"{float(f'{100 * share:.{digits}g}'):.10g}%"


def labelled_scores(held_out: Mapping[str, Any]) -> list[tuple[str, Mapping[str, Any]]]:
    """The first scores and any second ones, each beside words for the rows that it is of."""
    seconds = held_out.get("second_scores", [])
    known = {"new_levels": "known values of", "later_dates": "dates among those seen in"}
    familiar = " and ".join(f"{known[own['kind']]} {quoted(own['column'])}" for own in seconds)
    first = counted(held_out["rows"], "held-out row") + (f" with {familiar}" if seconds else "")
    return [(first, held_out)] + [
        (f"{counted(own['rows'], 'row')} with {unfamiliar_in(own['kind'], own['column'])}", own)
        for own in seconds
    ]


def likelihood_words(facts: Mapping[str, Any]) -> str:
    """From a predictor's description of its likelihood."""
    if "values" in facts:
        return f"a shape learned from the data, over {facts['values']}"
    name = "Gaussian (squared_error)" if facts["name"] == "squared_error" else facts["name"]
    numbers = [f"{key} {figure(own)}" for key, own in facts.items() if isinstance(own, float)]
    return f"{name}, with {' and '.join(numbers)}".replace("_of_", " of ") if numbers else name


def score_rows(scores: Mapping[str, Any]) -> list[tuple[str, str, str]]:
    """Each score's title, and its value for the model and the baseline, ready to show."""
    model, baseline = scores["model"], scores["baseline"]
    return [
        (title, _score(name, model[name]), _score(name, baseline[name]))
        for name, title in _TITLES.items()
        if name in model
    ]


def _score(name: str, value: float | None) -> str:
    if value is None or name in ("loss", "cost", "crps", "rmse"):
        return figure(value)
    digits = 3
    while 0 < 1 - value < 3 * 10**-digits and digits < 6:  # Nearly perfect is not perfect.
        digits += 1
    return f"{value:.{digits - 2}%}" if name in _SHARES else f"{value:z.{digits}f}"
