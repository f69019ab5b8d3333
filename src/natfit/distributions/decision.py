"""The class of interest, and the rule for when it is predicted."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from natfit.schema import stored


@stored("decision", "positive threshold costs")
@dataclass(frozen=True)
class Decision:
    """The class with the index `positive` is predicted where its probability reaches `threshold`.

    With no threshold, the likeliest class is. `costs` are those of a false alarm and of a miss,
    where the threshold came from them.
    """

    positive: int | None = None
    threshold: float | None = None
    costs: tuple[float, float] | None = None

    def or_rarer(self, totals: np.ndarray) -> "Decision":
        """Of two classes with those `totals`, the rarer is of interest unless one was named."""
        if self.positive is not None or len(totals) != 2:
            return self
        return replace(self, positive=int(totals[1] <= totals[0]))

    def describe(self, classes: np.ndarray) -> dict[str, Any]:
        label = None if self.positive is None else classes.tolist()[self.positive]
        return {"positive": label, "threshold": self.threshold, "costs": self.costs}
