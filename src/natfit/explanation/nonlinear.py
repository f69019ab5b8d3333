"""The Shapley values of a network, a blend or an ordinal model, from its predictions alone."""

from functools import partial
from typing import Any

import numpy as np

from natfit.distributions import Forecast
from natfit.explanation.coalitions import PairedOrders, coalitions_for
from natfit.explanation.games import Game
from natfit.explanation.mixtures import EncodedRows, RowMixer, columns_of, joint_terms
from natfit.kernels.threads import map_threads
from natfit.predictor import Chunk, Predictor
from natfit.predictor.tally import Watch
from natfit.tables.encoding import MatrixEncoding, naming_columns
from natfit.tables.table import Table


def nonlinear_shapley(
    predictor: Predictor, rows: EncodedRows, background: EncodedRows, device: str, watch: Watch
) -> tuple[np.ndarray, np.ndarray]:
    """The base and the contributions, on the link's scale."""
    encoding, joint = predictor.encoding, joint_terms(predictor.encoding)
    own = _on_link_scale(predictor, device, np.float64, rows.table, watch)
    empty = _on_link_scale(predictor, device, np.float64, background.table)
    contributions = np.zeros((len(rows), encoding.width, own.shape[1]))

    def play(group: tuple[np.ndarray, np.ndarray]) -> None:
        chosen, players = group
        coalitions = coalitions_for(len(players), len(background))
        # Beside the error of sampling, that of single precision is nothing.
        dtype = np.float32 if isinstance(coalitions, PairedOrders) else np.float64
        value = partial(_on_link_scale, predictor, device, dtype)
        game = Game(value, RowMixer(encoding, rows, background, players, joint), coalitions)
        contributions[np.ix_(chosen, players)] = game.shapley(chosen, own[chosen], empty)

    map_threads(play, _teams(predictor, rows.table, background.table))
    return empty.mean(axis=0), contributions


def _teams(
    predictor: Predictor, table: Table, background: Table
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Groups of rows, each with the columns that can make a difference to it."""
    encoding = predictor.encoding
    numbers, sparse = encoding.number_columns(), encoding.sparse_columns()
    if not isinstance(encoding, MatrixEncoding) or table.sparse is None:
        joint = np.array(columns_of(encoding, joint_terms(encoding)), np.intp)
        return [(np.arange(len(table)), np.unique(np.concatenate([numbers, sparse, joint])))]
    # A sparse matrix's column cannot, if it is zero in the row and throughout the background.
    assert background.sparse is not None
    shared = np.union1d(numbers, sparse[background.sparse.columns[background.sparse.values != 0]])
    return [
        (row, np.union1d(shared, sparse[table.sparse.take(row).columns]))
        for row in np.arange(len(table))[:, None]
    ]


def _on_link_scale(
    predictor: Predictor, device: str, dtype: Any, table: Table, watch: Watch | None = None
) -> np.ndarray:
    """The prediction: a classifier's logits, or the link of a regressor's mean."""
    likelihood, target = predictor.likelihood, predictor.target

    def compute(chunk: Chunk) -> np.ndarray:
        if predictor.classes is not None:
            if predictor.estimator.startswith("Linear"):  # Which explains its unmoderated output.
                return predictor.distribution(
                    Forecast(predictor.chunk_outputs(chunk, watch))
                ).logits
            return predictor.distribution(predictor.chunk_forecast(chunk, watch)).logits
        if target.log:
            linked = np.log(predictor.distribution(predictor.chunk_forecast(chunk, watch)).mean)
        else:
            outputs = predictor.chunk_outputs(chunk, watch).astype(np.float64)
            linked = likelihood.link(likelihood.mean(target, outputs))
        return linked.reshape(len(chunk.rows), len(target.base))

    with naming_columns(predictor.encoding):
        return np.concatenate(predictor.chunks(table, device, dtype).each(compute), dtype=float)
