"""A linear model's exact Shapley values.

Its output is a sum of terms, and the Shapley value of a sum is the sum of theirs. A term of one
column gives that column its departure from the background's mean. A joint term is a small game
among its own columns.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from natfit.explanation.coalitions import AllCoalitions
from natfit.explanation.games import Game
from natfit.explanation.mixtures import EncodedRows, RowMixer, columns_of, features_of, joint_terms
from natfit.model.likelihoods import Ordinal
from natfit.model.operators import Dense
from natfit.predictor import Chunk, Predictor
from natfit.predictor.tally import Watch
from natfit.tables.encoding import naming_columns
from natfit.tables.table import Table


def is_linear(predictor: Predictor) -> bool:
    """An ordinal model's one output may be, but the log odds of its classes are not."""
    is_ordinal = isinstance(predictor.likelihood, Ordinal)
    return predictor.estimator.startswith("Linear") and not is_ordinal


def column_means(predictor: Predictor, feature_means: np.ndarray) -> np.ndarray:
    """What each column adds to the outputs through its own terms, given the features' means."""
    parts, owners = feature_means[:, None] * _weights(predictor), _owners(predictor)
    width = predictor.encoding.width
    return np.stack([np.bincount(owners, own, width + 1)[:width] for own in parts.T], axis=1)


def linear_shapley(
    predictor: Predictor,
    rows: EncodedRows,
    background: EncodedRows | None,
    means: np.ndarray | None,
    watch: Watch,
) -> tuple[np.ndarray, np.ndarray]:
    """The base and the contributions, in the units of `coef_`. `means` are `column_means`."""
    encoding, target, spread = predictor.encoding, predictor.target, _spread(predictor)
    shape = encoding.width, len(target.base)
    if means is None:
        assert background is not None
        each = _each(predictor, background.table, lambda c: _parts(predictor, spread, c).sum(0))
        means = np.sum(each, axis=0).reshape(shape) / len(background)
    contributions = np.empty((len(rows), *shape))

    def fill(chunk: Chunk) -> None:
        parts = _parts(predictor, spread, chunk, watch)
        parts = parts if isinstance(parts, np.ndarray) else parts.toarray()
        contributions[chunk.span] = parts.reshape(len(parts), *shape) - means

    _each(predictor, rows.table, fill)
    intercept = _weights(predictor)[-1] if predictor.only_member.features.constant else 0
    base = intercept + (1 - predictor.calibrator.shares[0]) * target.base + means.sum(axis=0)
    for columns, terms in _joint_groups(predictor).items():
        assert background is not None
        mixer = RowMixer(encoding, rows, background, np.array(columns), terms)
        game = Game(
            _value_of(predictor, terms), mixer, AllCoalitions(len(columns), len(background))
        )
        own, empty = _whole(game, rows), _whole(game, background)
        contributions[:, list(columns)] += game.shapley(np.arange(len(rows)), own, empty)
        base = base + empty.mean(axis=0)
    contributions *= target.scale
    return base * target.scale + target.shift, contributions


def _weights(predictor: Predictor) -> np.ndarray:
    member = predictor.only_member
    return member.weights.reshape(member.network.shapes[0]) * predictor.calibrator.shares[0]


def _is_of(predictor: Predictor, terms: Sequence[int]) -> np.ndarray:
    """Whether each of the model's features comes from one of those terms."""
    features = predictor.only_member.features
    numbers, sparse = features_of(predictor.encoding, terms)
    chosen, sources = np.zeros(features.width, bool), (features.sources, features.ramp_sources)
    chosen[: features.numeric_width] = np.isin(np.concatenate(sources), numbers)
    chosen[features.numeric_width + sparse] = True
    return chosen


def _owners(predictor: Predictor) -> np.ndarray:
    """Each feature's column, or one past the columns for the constant and for a joint term's."""
    encoding = predictor.encoding
    owners = predictor.only_member.features.columns(encoding)
    if joint := joint_terms(encoding):
        owners[_is_of(predictor, joint)] = encoding.width
    return owners


def _spread(predictor: Predictor) -> Any:
    """The weights as a sparse matrix, which keeps each column's part of each output apart."""
    from scipy.sparse import csr_array

    weights, owners, width = _weights(predictor), _owners(predictor), predictor.encoding.width
    count, features = weights.shape[1], np.flatnonzero(owners < width)
    places = np.repeat(features, count), (owners[features, None] * count + np.arange(count)).ravel()
    return csr_array((weights[features].ravel(), places), (len(weights), width * count), float)


def _parts(predictor: Predictor, spread: Any, chunk: Chunk, watch: Watch | None = None) -> Any:
    """What each column adds to each output, as a dense or a sparse (rows, columns × outputs)."""
    from scipy.sparse import csr_array

    screened = predictor.calibrator.novelty.screen(chunk, watch)
    features = screened.chunk.features(predictor.only_member.features)
    parts = (features.values if isinstance(features, Dense) else features.csr()) @ spread
    for drift, rows, ahead in screened.later:
        shifts, column = drift.shift(ahead), predictor.encoding.number_columns()[drift.number]
        places, outputs = np.indices(shifts.shape).reshape(2, -1)
        entries = shifts.ravel(), (rows[places], column * shifts.shape[1] + outputs)
        parts = parts + csr_array(entries, parts.shape)
    return parts


def _each(predictor: Predictor, table: Table, compute: Any) -> list[Any]:
    with naming_columns(predictor.encoding):
        return predictor.chunks(table, dtype=np.float64).each(compute)


def _joint_groups(predictor: Predictor) -> dict[tuple[int, ...], list[int]]:
    """The joint terms, under the positions of the columns that they use."""
    groups = defaultdict(list)
    for term in joint_terms(predictor.encoding):
        groups[tuple(columns_of(predictor.encoding, [term]))].append(term)
    return groups


def _value_of(predictor: Predictor, terms: Sequence[int]) -> Any:
    """The function of a table that gives those terms' part of the outputs."""
    weights = np.where(_is_of(predictor, terms)[:, None], _weights(predictor), 0).astype(float)

    def part(chunk: Chunk) -> np.ndarray:
        chunk = predictor.calibrator.novelty.screen(chunk).chunk
        return chunk.plus_offsets(chunk.features(predictor.only_member.features).product(weights))

    return lambda table: np.concatenate(_each(predictor, table, part))


def _whole(game: Game, rows: EncodedRows) -> np.ndarray:
    """Its value for unmixed rows. Their own table would bring every other term's offset too."""
    every, kept = np.arange(len(rows)), np.ones((len(rows), game.coalitions.players), bool)
    return game.value(replace(game.mixer, rows=rows).table(every, 0 * every, kept))
