"""The way in: check the data, encode it, and hand it to the family's own fit."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from natfit.arrays import computing_on
from natfit.data.blas import limited
from natfit.data.shards import Shards
from natfit.model.likelihoods.choice import named, usual_for
from natfit.predictor import Predictor
from natfit.tables.inputs import check_order, is_dask
from natfit.training.models.background import with_background
from natfit.training.models.blend import Blend
from natfit.training.models.families import with_best_family
from natfit.training.models.linear import linear_model
from natfit.training.models.network import network_model
from natfit.training.models.stream import Stream, open_ended
from natfit.training.preparing.dataset import Dataset
from natfit.training.preparing.examples import Examples
from natfit.training.preparing.gathering import gather_examples
from natfit.training.preparing.offsets import auto_beside_offsets
from natfit.training.preparing.support import support_of
from natfit.training.preparing.targets import Weighting, weighting_for
from natfit.training.progress import Progress, reporting
from natfit.training.settings import Settings
from natfit.training.splitting.counts import with_counts_shared
from natfit.training.splitting.folds import Splitter


@dataclass(frozen=True)
class FitArguments:
    """What the user passed to `fit`, unchecked.

    `soft` says that y holds probabilities, and names their classes unless it is empty. `classes`
    lists classes that later rows may have. `validation` is a held-out X and y. `left_out` has
    codes for columns that are not in X, but may show which rows are of one person.
    """

    X: Any
    y: Any
    weights: Any = None
    groups: Any = None
    times: Any = None
    soft: np.ndarray | None = None
    classes: Any = None
    validation: tuple[Any, Any] | None = None
    left_out: Mapping[str, np.ndarray] = field(default_factory=dict)


def fit(settings: Settings, arguments: FitArguments, start: Predictor | None = None) -> Predictor:
    """`start` is a network to go on from."""
    with working(settings) as progress:
        splitter = whole = prepare(settings, arguments, start)
        if settings.weight_kind == "frequency" and settings.family != "linear":
            splitter = with_counts_shared(splitter)
        validation = None
        if arguments.validation is not None:
            examples = _examples(settings, FitArguments(*arguments.validation))
            validation = splitter.dataset.like(examples, Weighting())
        fitted = fit_family(splitter, settings, progress, start, validation)
        return explainable(fitted, whole.dataset, settings, arguments)


def fit_more(
    settings: Settings, arguments: FitArguments, start: Predictor | None, stream: Stream | None
) -> tuple[Predictor, Stream]:
    """One epoch of a network on these rows, going on from `start` and what it left in `stream`."""
    if settings.class_weight == "balanced":
        raise ValueError("class_weight='balanced' needs all the rows at once: give a dict instead")
    if settings.chooses_likelihood and start is None:
        raise ValueError("loss='auto' needs all the rows at once: name a loss, or call fit first")
    with working(settings):
        examples = _examples(settings, arguments)
        dataset = _dataset(examples, settings, arguments, start)
        if start is None:
            dataset = open_ended(dataset, examples, settings)
        if stream is None or (start and start.parameters != settings.parameters()):
            stream = Stream.begin(dataset, settings, start)
        fitted = labelled(stream.learn(dataset, settings), settings)
        earlier = start.background if start else None
        return with_background(fitted, dataset, lambda: examples, earlier), stream


@contextmanager
def working(settings: Settings) -> Iterator[Progress]:
    with (
        limited(settings.n_jobs),
        computing_on(settings.device),
        reporting(settings.verbose) as progress,
    ):
        yield progress


def prepare(
    settings: Settings, arguments: FitArguments, start: Predictor | None = None
) -> Splitter:
    """Times change how a model is scored, so the likelihood is chosen without them."""
    given = {"groups": arguments.groups, "times": arguments.times}
    companions = {name: values for name, values in given.items() if values is not None}
    check_order(arguments.X, **companions)
    examples = _examples(settings, arguments, **companions)
    if is_dask(arguments.X):
        from natfit.training.preparing.partitions import gather_companion

        given |= {name: gather_companion(examples, name) for name in companions}
    if start is None and settings.chooses_likelihood:
        settings = replace(settings, loss=auto_beside_offsets(settings, examples))
    dataset = _dataset(examples, settings, arguments, start)
    splitter = Splitter(dataset, settings.cv, given["groups"])
    if start is None and settings.chooses_likelihood:
        if settings.family == "auto":
            splitter = replace(splitter, dataset=replace(dataset, support=support_of(examples)))
        else:
            fit_quietly = partial(fit_family, progress=Progress())
            splitter = with_best_family(examples, splitter, settings, fit_quietly)
    return replace(splitter, times=given["times"])


def fit_family(
    splitter: Splitter,
    settings: Settings,
    progress: Progress,
    start: Predictor | None = None,
    validation: Dataset | None = None,
) -> Predictor:
    if settings.family == "auto":
        predictor = Blend.fit(splitter, settings, progress).predictor()
    elif settings.family == "net":
        predictor = network_model(splitter, settings, progress, start, validation)
    else:
        predictor = linear_model(splitter, settings, progress, start)
    return labelled(predictor, settings)


def labelled(predictor: Predictor, settings: Settings) -> Predictor:
    return replace(predictor, estimator=settings.estimator, parameters=settings.parameters())


def explainable(
    predictor: Predictor, dataset: Dataset, settings: Settings, arguments: FitArguments
) -> Predictor:
    """With a background from `dataset`, whose rows are those of `arguments`, one for one."""
    return with_background(predictor, dataset, partial(_examples, settings, arguments))


def _examples(settings: Settings, arguments: FitArguments, **companions: Any) -> Shards[Examples]:
    numeric = settings.task == "regress" or arguments.soft is not None or settings.has_trials
    return gather_examples(
        arguments.X, arguments.y, arguments.weights, numeric, settings.parsed_formula, **companions
    )


def _dataset(
    examples: Shards[Examples], settings: Settings, arguments: FitArguments, start: Predictor | None
) -> Dataset:
    if start is None:
        soft = np.arange(2) if settings.has_trials else arguments.soft
        return Dataset.learn(examples, settings, soft, arguments.classes)
    weighting = weighting_for(examples, settings, start.target, arguments.classes)
    loss = start.likelihood.name if settings.chooses_likelihood else settings.loss
    likelihood = named(loss, usual_for(start.target))
    likelihood = likelihood.started(start.target, start.likelihood)
    return Dataset.encode(examples, start.encoding, start.target, likelihood, weighting)
