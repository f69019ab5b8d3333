"""The training half of the Member seam: a kind of member, fitted on every fold."""

import math
import time
from abc import ABC
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from natfit.model.likelihoods import Likelihood
from natfit.predictor import Member
from natfit.predictor.records import TrainingLog
from natfit.tables.encoding import Encoding
from natfit.training.preparing.dataset import Dataset
from natfit.training.progress import Progress
from natfit.training.settings import Settings
from natfit.training.splitting.folds import Fold, Splitter, tested_truth

CANDIDATES: dict[str, type["Candidate"]] = {}


@dataclass(frozen=True)
class CrossFit:
    """The folds that all of a blend's members share."""

    splitter: Splitter
    folds: list[Fold]
    settings: Settings
    rng: np.random.Generator
    deadline: float = math.inf
    final: bool = True  # Whether members should also be fitted to all the rows.
    # Whether these outputs for the test rows add more to the members so far than the candidate's
    # earlier ones did. It asks now and then as it works, and stops when they do not.
    earns: Callable[[np.ndarray], bool] | None = None
    # Where the dataset's encoding learned from the targets, each fold's, which never saw its own.
    fold_encodings: Sequence[Encoding] = ()

    @property
    def dataset(self) -> Dataset:
        return self.splitter.dataset

    @cached_property
    def truth(self) -> tuple[np.ndarray, np.ndarray]:
        """The targets and weights of the folds' test rows, end to end."""
        return tested_truth(self.dataset, self.folds)

    @cached_property
    def base(self) -> np.ndarray:
        """The outputs that know nothing of X: with offsets, a row for each of the test rows."""
        each = [self.dataset.base_at(fold.test) for fold in self.folds]
        return each[0] if each[0].ndim == 1 else np.concatenate(each)

    @cached_property
    def which_fold(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.folds)), [len(fold.test) for fold in self.folds])

    def with_likelihood(self, likelihood: Likelihood) -> "CrossFit":
        dataset = self.dataset.with_likelihood(likelihood)
        return replace(self, splitter=replace(self.splitter, dataset=dataset))

    def time_left(self) -> float:
        return self.deadline - time.perf_counter()

    def outputs(self, members: list[Member]) -> np.ndarray:
        """Each fold's member on that fold's test rows, end to end."""
        dataset, pairs = self.dataset, zip(self.folds, members, strict=True)
        each = [dataset.predict(fold.test, dataset.predictor([own]).outputs) for fold, own in pairs]
        return np.concatenate(each)


@dataclass(frozen=True)
class CrossFitted:
    """`by_fold` never saw their folds' test rows. The mean of `final` is what the blend keeps.

    `outputs` are for the folds' test rows, end to end. Where those rows also chose when to stop,
    `impartial` are the outputs at the stops that the other folds would have chosen.
    """

    by_fold: list[Member]
    final: list[Member]
    outputs: np.ndarray
    impartial: np.ndarray
    log: TrainingLog = field(default_factory=TrainingLog)
    likelihood: Likelihood | None = None  # With parameters for the later candidates to train by.

    @property
    def validation_loss(self) -> float:
        return min((own.get("validation", math.inf) for own in self.log.history), default=math.inf)


class Candidate(ABC):  # noqa: B024  Either of two methods may be the one that is written.
    """A kind of member that the Auto models try. A subclass registers under `name`.

    It writes `fit`, or `cross_fit` if its folds can share work.
    """

    # Its time beside a linear model's, to divide a budget by. The cheapest are fitted first.
    cost: ClassVar[float] = 1.0
    auditions: ClassVar[bool] = False  # Whether it is so slow that one fold should try it first.
    takes_offsets: ClassVar[bool] = False  # Whether its outputs add the rows' offsets.

    def __init_subclass__(cls, name: str | None = None) -> None:
        if name is not None:
            CANDIDATES[name] = cls

    @classmethod
    def proposals(cls, dataset: Dataset) -> list["Candidate"]:
        """The variants to try on this dataset: none, if the kind does not suit it."""
        return [cls()]

    def fit(self, dataset: Dataset, settings: Settings) -> Member:
        """A member whose raw outputs suit `dataset.likelihood`, from the rows in `dataset.used`."""
        raise NotImplementedError(f"{type(self).__name__} needs a fit or a cross_fit method")

    def cross_fit(self, crossfit: CrossFit, progress: Progress, seconds: float) -> CrossFitted:
        """`seconds` is its part of a time budget."""
        dataset, settings, members = crossfit.dataset, crossfit.settings, []
        for fold in crossfit.folds:
            members.append(self.fit(dataset.only(fold.train), settings))
            progress(len(members) / (len(crossfit.folds) + 1), "Fitting members")
        outputs = crossfit.outputs(members)
        final = [self.fit(dataset, settings)] if crossfit.final else members
        return CrossFitted(members, final, outputs, outputs)
