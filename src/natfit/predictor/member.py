"""The Member seam: a fitted function from rows to raw outputs, of whatever kind."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from natfit.model.likelihoods.base import Variance
from natfit.predictor.chunks import Chunk
from natfit.tables.encoding import Encoding


class NoPosterior(ValueError, AttributeError):
    """Also an AttributeError, so that `hasattr(model, "covariance_")` answers."""

    def __init__(self) -> None:
        super().__init__("this needs the posterior, which was not kept: fit with uncertainty=True")


class Member(ABC):
    """A subclass is a dataclass of arrays, and needs `@stored` to be saved."""

    # Whether it was trained in single precision, so that it loses nothing by predicting in it.
    single_precision: bool = False
    holds_rows: bool = False  # Whether training rows could be rebuilt from it.

    @abstractmethod
    def outputs(self, chunk: Chunk) -> np.ndarray:
        """The raw outputs, as (rows, outputs)."""

    def posterior(self, chunk: Chunk) -> tuple[np.ndarray, Variance]:
        """The raw outputs, and their posterior variance at unit dispersion."""
        raise NoPosterior

    def entries_per_row(self, with_posterior: bool) -> int:
        """About how many numbers it holds for each row while predicting, to size the chunks by."""
        return 256

    def describe(self) -> dict[str, Any]:
        """What `natfit show` says about it, as JSON."""
        return {"kind": type(self).__name__}

    def fits(self, encoding: Encoding) -> bool:
        """Whether its sizes and indices are safe for compiled kernels, which trust them."""
        return True
