"""What a model remembers of its making. None of it bears on a prediction."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from natfit.model.targets import Marginal
from natfit.optimize.driver import HistoryRecord
from natfit.schema import stored


@stored("term_fit", "term covariance freedom p_value overdispersion levels shares")
@dataclass(frozen=True)
class TermFit:
    """What the evidence found for a term with a prior of its own: `term` is its place."""

    term: int
    covariance: np.ndarray | None = None  # Of one level's random effects, in units of the noise.
    freedom: float | None = None  # A smooth's effective degrees of freedom.
    p_value: float | None = None
    overdispersion: float = 1.0  # A factor on a smooth's variances, in its band and its test.
    # For a smooth's band: the features that are fixed levels, and their means over the rows.
    levels: np.ndarray | None = None
    shares: np.ndarray | None = None


@stored(
    "fit_statistics",
    "weight_decay log_likelihood effective_parameters log_evidence residual_freedom dispersion "
    "terms",
)
@dataclass(frozen=True)
class FitStatistics:
    """The figures of one linear model or network. The later ones need its posterior."""

    weight_decay: float | list[float]  # One λ, or one for each column of X.
    log_likelihood: float | None = None
    effective_parameters: float | None = None
    log_evidence: float | None = None
    residual_freedom: float | None = None  # Where the dispersion was estimated.
    dispersion: np.ndarray | None = None  # For each output. It scales the posterior covariance.
    terms: tuple[TermFit, ...] = ()

    def describe(self) -> dict[str, Any]:
        figures = {
            name: value for name, value in vars(self).items() if name not in ("dispersion", "terms")
        }
        known = {name: value for name, value in figures.items() if value is not None}
        with_posterior = self.effective_parameters is not None
        return known | ({"log_evidence": self.log_evidence} if with_posterior else {})


@stored("training_log", "history stop steps passes weight")
@dataclass(frozen=True)
class TrainingLog:
    history: list[HistoryRecord] = field(default_factory=list)
    stop: str = ""
    steps: int = 0  # A linear model's steps, or a network's epochs.
    passes: int | None = None  # Over the rows, by a linear model.
    weight: float | None = None  # Of all the rows that a network has learned from.


@stored("provenance", "target rows held_out columns marginal recipe")
@dataclass(frozen=True)
class Provenance:
    """What `natfit fit` knows of the file that it trained on."""

    target: str
    rows: int
    held_out: dict[str, Any]  # The "rows", and the "model" and "baseline" scores, as printed.
    columns: list[dict[str, str]]  # The "name" of each, its "use" and how it was "read".
    marginal: Marginal
    recipe: Any  # How to read later files. Its class belongs to a later layer.
