"""A rate that natfit states, and a simulation that counts how often it holds."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Claim:
    """`trial` draws one data set and returns its outcomes: a hit, a rate, or an array of either.

    An outcome of NaN means that natfit declined to state anything. `allowed` is the range in which
    the mean of the other outcomes must lie.
    """

    design: str
    measure: str
    stated: float
    allowed: tuple[float, float]
    trial: Callable[[np.random.Generator], Any]
    trials: int = 1000

    def simulate(self, trials: int | None = None, seed: int = 0) -> "Observed":
        generators = np.random.default_rng(seed).spawn(trials or self.trials)
        outcomes = np.array([np.ravel(self.trial(rng)) for rng in generators], float)
        stated = ~np.isnan(outcomes)
        if not stated.any():
            return Observed(np.nan, np.nan, 1.0)
        rate = outcomes[stated].mean()
        # The outcomes of one trial are correlated, so the trial is the unit.
        error = np.linalg.norm(np.nansum(outcomes - rate, axis=1)) / stated.sum()
        return Observed(float(rate), float(error), float(1 - stated.mean()))


@dataclass(frozen=True)
class Observed:
    rate: float
    std_error: float
    declined: float  # The share of the outcomes for which nothing was stated.

    def is_within(self, allowed: tuple[float, float], std_errors: float = 0.0) -> bool:
        """Whether the rate is in the range, or so many of its standard errors from it."""
        slack = std_errors * self.std_error
        return allowed[0] - slack <= self.rate <= allowed[1] + slack


def covered(lower: Any, upper: Any, truth: Any) -> np.ndarray:
    """1 where an interval holds the truth, 0 where it misses, and NaN where there is none."""
    return np.where(np.isnan(lower), np.nan, (lower <= truth) & (truth <= upper))
