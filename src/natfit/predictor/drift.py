"""What happens past the last date of training, or before the first."""

from dataclasses import dataclass

import numpy as np

from natfit.schema import stored


@stored("drift", "number edge direction held values level slope horizons variances")
@dataclass(frozen=True)
class Drift:
    """Beyond `edge`, in `direction` (1 or −1), the trend of the date at `number` goes on.

    The members cannot know how, so they see the `values` that the numbers at `held` had at the
    edge. The outputs then move by `level`, and by `slope` for each day. Forecasts that were made in
    this way within the training rows erred by `variances`, at `horizons` days ahead.
    """

    number: int
    edge: float
    direction: int
    held: np.ndarray
    values: np.ndarray
    level: np.ndarray
    slope: np.ndarray
    horizons: np.ndarray
    variances: np.ndarray  # (horizons, outputs)

    def days_ahead(self, days: np.ndarray) -> np.ndarray:
        return (days - self.edge) * self.direction

    def shift(self, ahead: np.ndarray) -> np.ndarray:
        return self.level + ahead[:, None] * self.slope

    def variance(self, ahead: np.ndarray) -> np.ndarray:
        """Past the longest horizon, it grows as an error in the slope would make it."""
        tested = np.stack([np.interp(ahead, self.horizons, own) for own in self.variances.T], 1)
        return tested * np.maximum(ahead[:, None] / self.horizons[-1], 1) ** 2
