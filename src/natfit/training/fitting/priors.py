"""A linear model's prior before the search: the shared weight decay, and the terms' own."""

import math
from dataclasses import replace

import numpy as np

from natfit.objective import costs
from natfit.objective.floors import TINY_DOUBLE
from natfit.objective.model import LevelStructure
from natfit.posterior.mackay import Decay, typical_unit
from natfit.posterior.term_priors import TermDecay, TermPrior
from natfit.predictor import NetworkMember
from natfit.tables.encoding import FrameEncoding
from natfit.tables.features import FeatureMap
from natfit.tables.placing import term_features
from natfit.training.preparing.dataset import Dataset
from natfit.training.settings import Settings

# A group's effects are eliminated, or probed, from so many on. With fewer, they add little to the
# time that the whole matrix takes, and a probe's error would be large beside their count.
_MANY_EFFECTS = 100
# Each weight outside the groups takes a solve in every round, and a column of the kept covariance.
_MOST_FIXED = 1000
_FIRST_ROUGHNESS = 0.01  # A smooth's first λ, as a share of what would halve its middle wave.


def first_decay(
    dataset: Dataset, features: FeatureMap, settings: Settings, start: NetworkMember | None
) -> tuple[Decay, LevelStructure | None]:
    shared = _shared_decay(dataset, features, settings, start)
    own, levels = _term_priors(dataset, features, settings, shared)
    softmax = dataset.likelihood.shift_invariant
    if softmax or levels is None:
        levels, room = None, features.width * (dataset.outputs - 1 if softmax else 1)
        affordable = room <= costs.LARGEST_EXACT
    else:
        affordable = int((~levels.random).sum()) <= _MOST_FIXED
    if own and not affordable and settings.formula is not None:
        raise ValueError(
            f"with smooths or random effects, a model of several classes may have up to "
            f"{costs.LARGEST_EXACT:,} weights, and any other up to {_MOST_FIXED:,} fixed effects"
        )
    if not own or not affordable:
        return shared, None
    if len(shared.values) == 1 and isinstance(settings.weight_decay, str):
        shared = with_hashes_apart(shared, dataset, features)
    units = shared.units.copy()
    for prior in own:
        units[prior.features] = 0
    if isinstance(settings.weight_decay, str):
        for group in np.unique(shared.groups[units > 0]):
            at = np.flatnonzero((shared.groups == group) & (units > 0))[:, None]
            own.append(TermPrior(at, units[at] ** 0.5, np.log(shared.values[[[group]]])))
        units[:] = 0
    pins = np.zeros(features.width)
    if settings.is_flat:
        places = zip(dataset.encoding.terms, term_features(dataset.encoding, features), strict=True)
        firsts = [at[0] for term, at in places if term.is_factor and units[at[0]]]
        pins[firsts[not features.constant :]] = dataset.weight * shared.information
    decay = TermDecay(shared.values, shared.groups, units, shared.information, tuple(own), pins)
    return decay, levels


def with_hashes_apart(shared: Decay, dataset: Dataset, features: FeatureMap) -> Decay:
    """One λ as two, if there are both hashes and other features. Text may say far more or less."""
    groups = np.zeros(features.width, np.intp)
    groups[features.numeric_width + np.flatnonzero(dataset.encoding.hashed())] = 1
    if not groups.any() or not shared.units[groups == 0].any():
        return shared
    return replace(shared, values=np.repeat(shared.values, 2), groups=groups)


def _shared_decay(
    dataset: Dataset, features: FeatureMap, settings: Settings, start: NetworkMember | None
) -> Decay:
    numbers, sparse = dataset.encoding.precisions()
    by_term = [numbers[features.sources], numbers[features.ramp_sources] > 0, sparse]
    units = np.concatenate([*by_term, np.zeros(int(features.constant))])
    units *= features.prior_units(bool(settings.standardize))
    groups, given = np.zeros(features.width, np.intp), settings.weight_decay
    information = dataset.likelihood.information(dataset.typical_outputs)
    if settings.has_decay_by_column:
        if len(given) != dataset.encoding.width:
            width = dataset.encoding.width
            raise ValueError(f"weight_decay has {len(given)} values, but X has {width} columns")
        # Infinity stands for a column that gave no feature, or that was given no say.
        values = np.minimum(np.append(given, 0.0), 1e8 * dataset.weight * information)
        return Decay(values, features.columns(dataset.encoding), units, information)
    if not isinstance(given, str):
        return Decay(np.array([float(given)]), groups, units, information)
    value = dataset.loss_scale / typical_unit(units) if units.any() else 1.0
    if given == "relevance":
        groups = np.unique(features.columns(dataset.encoding), return_inverse=True)[1]
    elif start is not None and start.statistics is not None:
        value = np.min(start.statistics.weight_decay)
    return Decay(np.full(groups.max() + 1, value), groups, units, information)


def _term_priors(
    dataset: Dataset, features: FeatureMap, settings: Settings, shared: Decay
) -> tuple[list[TermPrior], LevelStructure | None]:
    encoding, given = dataset.encoding, settings.weight_decay
    by_column = settings.has_decay_by_column
    optional = by_column or given in ("auto", "evidence")
    terms = encoding.terms if isinstance(encoding, FrameEncoding) else ()
    wanted = [(at, own) for at, term in enumerate(terms) for own in term.own_priors(optional)]
    if not wanted:
        return [], None
    places, scales = term_features(encoding, features), features.multipliers
    priors, groups = [], []
    for index, own in wanted:
        at = places[index][own.features]
        kept = (at >= 0).all(axis=1)
        at, units = at[kept], (own.precisions**0.5 * scales[at])[kept]
        if not len(at):
            continue
        value = dataset.loss_scale
        if not own.by_level:
            value = _FIRST_ROUGHNESS * dataset.weight * shared.information / np.median(units**2)
        prior = TermPrior(at, units, math.log(value) * np.eye(at.shape[1]), index, own.by_level)
        if by_column and terms[index].is_factor:
            value = max(shared.values[shared.groups[at[0, 0]]], TINY_DOUBLE)
            prior = replace(prior, logs=np.log([[value]]), searched=False)
        priors.append(prior)
        groups += [at] * (own.by_level and at.size >= _MANY_EFFECTS)
    if not groups:
        return priors, None
    random = np.zeros(features.width, bool)
    for at in groups:
        random[at] = True
    return priors, LevelStructure(max(groups, key=np.size), random)
