"""How uncertain a classifier is of each class's log odds, for intervals on its probabilities."""

from dataclasses import dataclass

import numpy as np

from natfit.schema import stored

# A blend's members saw mostly the same rows, so they differ less than fits to fresh samples would.
# Chosen by the coverage of known probabilities, in simulations of 300 and 3,000 rows.
_DISAGREEMENT = 2.0


@stored("odds_variance", "factor floor")
@dataclass(frozen=True)
class OddsVariance:
    """A `factor` on a lone member's posterior variance, and a `floor` that every row adds."""

    factor: float = 1.0
    floor: float = 0.0

    def of_one(self, variances: np.ndarray) -> np.ndarray:
        return self.factor * variances + self.floor

    def of_several(self, between: np.ndarray) -> np.ndarray:
        """From the variance `between` a blend's members."""
        return _DISAGREEMENT * between + self.floor
