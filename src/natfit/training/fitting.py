"""The way in: check the data, encode it, and hand it to the family's own fit."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from natfit.arrays import empty_on
from natfit.predictor import Predictor
from natfit.predictor.targets import Quantity
from natfit.tables.encoding import MatrixEncoding
from natfit.training import assessment
from natfit.training.assessment import HeldOut
from natfit.training.auto import Blend
from natfit.training.counts import with_counts_shared
from natfit.training.dataset import Dataset
from natfit.training.examples import gather_examples
from natfit.training.linear import fit_linear
from natfit.training.networks import fit_network
from natfit.training.progress import Progress, reporting
from natfit.training.settings import Settings
from natfit.training.splits import Splitter
from natfit.training.stream import Stream
from natfit.training.targets import Weighting, weighting_for

_FEW_ROWS = 2000  # Below this, one held-out fifth gives too noisy a score, and all five are used.


@dataclass(frozen=True)
class Task:
    """The user's data, as it came.

    `soft` says that y holds probabilities, and names their classes unless it is empty. `classes`
    lists classes that later rows may have. `validation` is a held-out X and y.
    """

    X: Any
    y: Any
    weights: Any = None
    groups: Any = None
    times: Any = None
    soft: np.ndarray | None = None
    classes: Any = None
    validation: tuple[Any, Any] | None = None


def fit(settings: Settings, task: Task, start: Predictor | None = None) -> Predictor:
    """`start` is a network to go on from."""
    with _working(settings) as progress:
        dataset = _dataset(settings, task, start)
        splitter = Splitter(dataset, settings.cv, task.groups, task.times)
        if settings.weight_kind == "frequency" and settings.family != "linear":
            splitter = with_counts_shared(splitter)
        if settings.family != "net":
            return _labelled(_fit(splitter, settings, progress), settings)
        validation = None
        if task.validation is not None:
            examples = gather_examples(*task.validation, None, _numeric(settings, task))
            validation = Dataset.encode(examples, dataset.encoding, dataset.target, Weighting())
        return _labelled(fit_network(splitter, settings, progress, validation, start), settings)


def fit_and_assess(settings: Settings, task: Task) -> tuple[Predictor, HeldOut]:
    """The model of all the rows, and honest predictions for held-out ones."""
    with _working(settings) as progress:
        dataset = _dataset(settings, task, None)
        splitter = Splitter(dataset, settings.cv, task.groups, task.times)
        if settings.family == "auto":
            blend = Blend.fit(splitter, settings, progress)
            if len(blend.folds) > 2:
                return _labelled(blend.predictor(), settings), blend.held_out()
        folds = splitter.folds(5, settings.rng(), one=len(dataset.used) > _FEW_ROWS)
        if not folds:
            raise ValueError("there are too few independent rows to hold any out")
        fits: list[Predictor] = []
        for index, fold in enumerate(folds):
            inner = replace(splitter, dataset=dataset.only(fold.train))
            fits.append(_fit(inner, settings, progress.part(index, len(folds) + 1), fits))
        last = progress.part(len(folds), len(folds) + 1)
        final = (
            blend.predictor() if settings.family == "auto" else _fit(splitter, settings, last, fits)
        )
        return _labelled(final, settings), assessment.of_fits(dataset, folds, fits)


def fit_more(
    settings: Settings, task: Task, start: Predictor | None, stream: Stream | None
) -> tuple[Predictor, Stream]:
    """One epoch of a network on these rows, going on from `start` and what it left in `stream`."""
    if settings.class_weight == "balanced":
        raise ValueError("class_weight='balanced' needs all the rows at once: give a dict instead")
    with _working(settings):
        dataset = _dataset(settings, task, start, open_ended=True)
        stream = stream or Stream.begin(dataset, settings, start)
        return _labelled(stream.learn(dataset, settings), settings), stream


@contextmanager
def _working(settings: Settings) -> Iterator[Progress]:
    empty_on(settings.device, np.float32)  # A missing GPU should be heard of before any work.
    with reporting(settings.verbose) as progress:
        yield progress


def _numeric(settings: Settings, task: Task) -> bool:
    return settings.task == "regress" or task.soft is not None


def _dataset(
    settings: Settings, task: Task, start: Predictor | None, open_ended: bool = False
) -> Dataset:
    examples = gather_examples(task.X, task.y, task.weights, _numeric(settings, task))
    if start is not None:
        weighting = weighting_for(examples, settings, start.target)
        return Dataset.encode(examples, start.encoding, start.target, weighting)
    dataset = Dataset.learn(examples, settings, task.soft, task.classes)
    if not open_ended:
        return dataset
    # Later rows may fill the sparse columns that these leave empty, and vary where these do not.
    encoding, target = dataset.encoding, dataset.target
    if isinstance(encoding, MatrixEncoding) and encoding.dense is not None:
        scattered = np.setdiff1d(np.arange(encoding.width), encoding.dense)
        encoding = replace(encoding, scattered=scattered)
    if isinstance(target, Quantity):
        varied = target.scale > 2e-9 * abs(target.shift) + 1e-29
        guess = np.maximum(abs(target.shift) / 10, 1)
        target = replace(target, scale=np.where(varied, target.scale, guess))
    return Dataset.encode(examples, encoding, target, dataset.weighting)


def _fit(
    splitter: Splitter, settings: Settings, progress: Progress, earlier: Any = ()
) -> Predictor:
    if settings.family == "linear":
        # The objective is convex, so a start from another fold's fit saves time and leaks nothing.
        start = earlier[-1].members[0] if earlier else None
        return fit_linear(splitter.dataset, settings, progress, start)
    if settings.family == "net":
        return fit_network(splitter, settings, progress)
    return Blend.fit(splitter, settings, progress).predictor()


def _labelled(predictor: Predictor, settings: Settings) -> Predictor:
    predictor.notes.update(estimator=settings.estimator, parameters=settings.parameters())
    return predictor
