"""The way in: check the data, encode it, and hand it to the family's own fit."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from natfit.arrays import empty_on
from natfit.data.shards import Shards
from natfit.predictor import Predictor
from natfit.training import assessment
from natfit.training.assessment import HeldOut
from natfit.training.auto import Blend
from natfit.training.counts import origins, with_counts_shared
from natfit.training.dataset import Dataset
from natfit.training.examples import Examples, gather_examples
from natfit.training.linear import fit_linear
from natfit.training.networks import fit_network
from natfit.training.progress import Progress, reporting
from natfit.training.settings import Settings
from natfit.training.splits import Splitter
from natfit.training.stream import Stream, open_ended
from natfit.training.targets import Weighting, weighting_for
from natfit.training.unseen import with_unseen_levels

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
        dataset = _dataset(_examples(settings, task), settings, task, start)
        splitter = Splitter(dataset, settings.cv, task.groups, task.times)
        if settings.weight_kind == "frequency" and settings.family != "linear":
            splitter = with_counts_shared(splitter)
        if settings.family != "net":
            return _labelled(_fit(splitter, settings, progress), settings)
        validation = None
        if task.validation is not None:
            examples = _examples(settings, Task(*task.validation))
            validation = Dataset.encode(examples, dataset.encoding, dataset.target, Weighting())
        network = fit_network(splitter, settings, progress, validation, start)
        return _labelled(with_unseen_levels(network, dataset), settings)


def fit_and_assess(settings: Settings, task: Task) -> tuple[Predictor, HeldOut]:
    """The model of all the rows, and honest predictions for held-out ones."""
    with _working(settings) as progress:
        dataset = _dataset(_examples(settings, task), settings, task, None)
        splitter = whole = Splitter(dataset, settings.cv, task.groups, task.times)
        if settings.weight_kind == "frequency":
            splitter = with_counts_shared(whole)
        if settings.family == "auto":
            final, held_out = _assessed_blend(splitter, settings, progress)
        else:
            fits, held_out = _refits(splitter, settings, progress.part(0, 4, 3))
            every = whole if settings.family == "linear" else splitter
            final = _fit(every, settings, progress.part(3, 4), fits)
        if splitter is not whole:
            held_out = held_out.traced_to(origins(dataset))
        return _labelled(final, settings), held_out


def _assessed_blend(
    splitter: Splitter, settings: Settings, progress: Progress
) -> tuple[Predictor, HeldOut]:
    blend = Blend.fit(splitter, settings, progress)
    if len(blend.folds) > 2:
        return blend.predictor(), blend.held_out()
    # One fold has no other to make its choices. Each of two trains on the other's test rows, so
    # a chance likeness between them would sway the choices and flatter the score alike.
    return blend.predictor(), _refits(splitter, settings, progress)[1]


def _refits(
    splitter: Splitter, settings: Settings, progress: Progress
) -> tuple[list[Predictor], HeldOut]:
    """A whole fit to each fold's training rows."""
    dataset, fits = splitter.dataset, list[Predictor]()
    folds = splitter.folds(5, settings.rng(), one=len(dataset.used) > _FEW_ROWS)
    if not folds:
        raise ValueError("there are too few independent rows to hold any out")
    for index, fold in enumerate(folds):
        inner = replace(splitter, dataset=dataset.only(fold.train))
        fits.append(_fit(inner, settings, progress.part(index, len(folds)), fits))
    return fits, assessment.of_fits(dataset, folds, fits)


def fit_more(
    settings: Settings, task: Task, start: Predictor | None, stream: Stream | None
) -> tuple[Predictor, Stream]:
    """One epoch of a network on these rows, going on from `start` and what it left in `stream`."""
    if settings.class_weight == "balanced":
        raise ValueError("class_weight='balanced' needs all the rows at once: give a dict instead")
    with _working(settings):
        examples = _examples(settings, task)
        dataset = _dataset(examples, settings, task, start)
        if start is None:
            dataset = open_ended(dataset, examples, settings)
        if stream is None or (start and start.notes["parameters"] != settings.parameters()):
            stream = Stream.begin(dataset, settings, start)
        return _labelled(stream.learn(dataset, settings), settings), stream


@contextmanager
def _working(settings: Settings) -> Iterator[Progress]:
    empty_on(settings.device, np.float32)  # A missing GPU should be heard of before any work.
    with reporting(settings.verbose) as progress:
        yield progress


def _examples(settings: Settings, task: Task) -> Shards[Examples]:
    numeric = settings.task == "regress" or task.soft is not None
    return gather_examples(task.X, task.y, task.weights, numeric)


def _dataset(
    examples: Shards[Examples], settings: Settings, task: Task, start: Predictor | None
) -> Dataset:
    if start is None:
        return Dataset.learn(examples, settings, task.soft, task.classes)
    weighting = weighting_for(examples, settings, start.target, task.classes)
    return Dataset.encode(examples, start.encoding, start.target, weighting)


def _fit(
    splitter: Splitter, settings: Settings, progress: Progress, earlier: Sequence[Predictor] = ()
) -> Predictor:
    if settings.family == "auto":
        return Blend.fit(splitter, settings, progress).predictor()
    if settings.family == "net":
        return with_unseen_levels(fit_network(splitter, settings, progress), splitter.dataset)
    # The objective is convex, so a start from another fold's fit saves time and leaks nothing.
    start = earlier[-1].members[0] if earlier else None
    return with_unseen_levels(fit_linear(splitter, settings, progress, start), splitter.dataset)


def _labelled(predictor: Predictor, settings: Settings) -> Predictor:
    predictor.notes.update(estimator=settings.estimator, parameters=settings.parameters())
    return predictor
