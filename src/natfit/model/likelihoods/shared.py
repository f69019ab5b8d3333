"""Fitted parameters that share information with the weights, and so widen their standard errors.

A dispersion is orthogonal to the weights, and is not among them.
"""

from abc import abstractmethod
from typing import Self

import numpy as np

from natfit.model.likelihoods.base import Likelihood


class SharesInformation(Likelihood):
    """A likelihood with cut points on the scale of its one output. Arrays are NumPy's."""

    @property
    @abstractmethod
    def shared(self) -> dict[str, float]:
        """Those that were fitted, by name."""

    @abstractmethod
    def with_shared(self, values: np.ndarray) -> Self: ...

    @abstractmethod
    def joint_derivatives(
        self, outputs: np.ndarray, targets: np.ndarray, weights: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each row's gradient and information matrix, over its output and then `shared`."""


def shared_names(likelihood: Likelihood) -> list[str]:
    return list(likelihood.shared) if isinstance(likelihood, SharesInformation) else []


def shared_parameters(likelihood: Likelihood) -> np.ndarray:
    shared = likelihood.shared if isinstance(likelihood, SharesInformation) else {}
    return np.array(list(shared.values()))


def with_shared_parameters(likelihood: Likelihood, values: np.ndarray) -> Likelihood:
    if isinstance(likelihood, SharesInformation) and len(values):
        return likelihood.with_shared(values)
    return likelihood
