"""Covariances that stay valid if the likelihood has the variances wrong: F⁻¹(Σ ggᵀ)F⁻¹.

Each g is a row's gradient, or the sum over a cluster. Only the finished matrix leaves this module.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from natfit.arrays import Array, double, namespace, to_numpy
from natfit.data.rows import Batch, Block, Rows
from natfit.data.shards import Stacked, add
from natfit.model.operators import Dense, Operator, Sparse
from natfit.objective.floors import TINY, TINY_DOUBLE
from natfit.predictor.unshrunk import BlindSpot, Inverse, Satterthwaite
from natfit.training.inferring.derivatives import ModelAt

# CR2 takes an eigendecomposition for each cluster. With more clusters than this its correction is
# slight, and with more entries in their matrices it would take over a few seconds.
_MOST_CR2_CLUSTERS, _MOST_CR2_ENTRIES = 300, 1 << 24
_WHOLE_LEVERAGE = 1 - 1e-4  # A cluster with more determines a direction alone, to within rounding.
FEWEST_CLUSTERS = 5  # With fewer, an interval would be several times too wide, or else untrue.
_NO_FREEDOM = 1e-3  # Not zero, so that it can be divided by.


@dataclass(frozen=True)
class Sandwich:
    covariance: np.ndarray  # A matrix for each column of the parameters.
    local: Satterthwaite
    blind_spots: list[BlindSpot] = field(default_factory=list)


@dataclass(frozen=True)
class Sandwiches:
    """At the `point` where the gradients sum to zero, whose `information` has that `inverse`."""

    rows: Rows
    point: ModelAt
    information: np.ndarray
    inverse: Inverse

    def by_row(self, counts: Callable[[Batch], Array | None]) -> Sandwich:
        """`counts` says how many observations each row stands for, where that is not one."""
        meat, *moments = self.rows.sum(partial(_row_sums, self.point, counts), self._batch_rows)
        return self._uncorrected(
            np.array(list(map(to_numpy, meat))), *np.hstack(list(map(to_numpy, moments))).T
        )

    def by_cluster(self, clusters: np.ndarray) -> Sandwich:
        """`clusters` numbers each row's, from 0 up."""
        count = int(clusters.max()) + 1
        if count <= _MOST_CR2_CLUSTERS and count * self.information.size <= _MOST_CR2_ENTRIES:
            return self._corrected(clusters, count)
        from scipy.sparse import vstack

        pieces = self._over_blocks(partial(_cluster_sums, self.point), clusters).pieces
        present, *sums = zip(*pieces, strict=True)
        merge = _indicators(np.concatenate(present), count)
        sizes, information, *gradients = (merge @ vstack(own, "csr") for own in sums)
        meat = np.array([_gram(own) for own in gradients])
        moments = sizes, information, sizes * sizes, sizes * information
        return self._uncorrected(meat, *(own.sum(axis=0) for own in moments))

    def _uncorrected(
        self,
        meat: np.ndarray,
        sizes: np.ndarray,
        information: np.ndarray,
        squares: np.ndarray,
        products: np.ndarray,
    ) -> Sandwich:
        """With a correction for leverage that takes each feature on its own, and so needs no pass.

        For each feature, `sizes` adds up the expected variances of the rows' or clusters' scores,
        and `information` their information. `squares` and `products` are the second moments.
        """
        root, total, spread = self.inverse.root, self.rows.weight, self.point.spread
        factor = total / max(total - root.shape[1] / self.point.blocks, 1)
        covariance = factor * root @ (root.T @ meat @ root) @ root.T
        remainder = np.maximum(1 - products / (sizes * information + TINY_DOUBLE), _NO_FREEDOM)
        freedom = remainder * sizes**2 / (squares + TINY_DOUBLE)  # From Kish's effective count.
        local = self._local(spread(freedom, freedom.max()), spread(1 / remainder, 1))
        return Sandwich(covariance, local)

    def _corrected(self, clusters: np.ndarray, count: int) -> Sandwich:
        """Bell and McCaffrey's CR2, in coordinates where the information is the identity."""
        root = self.inverse.root
        sums = self._over_blocks(partial(_cluster_derivatives, self.point, count), clusters)
        quadratics = [self.point.quadratic(own) for own, _ in sums]
        leverages = np.array([root.T @ own.information @ root for own in quadratics])
        values, vectors = np.linalg.eigh(leverages)
        alone, values = values > _WHOLE_LEVERAGE, np.clip(values, 0, _WHOLE_LEVERAGE)
        stretch = np.where(alone, 0, (1 - values) ** -0.5)[..., None]
        gradients = root.T @ np.array([own.gradient for own in quadratics])
        influences = (root @ (vectors @ (stretch * (vectors.mT @ gradients)))).T
        # The part of each parameter that is identified, as each cluster's adjustment sees it.
        loose = self.inverse.unidentified
        seen = stretch * (vectors.mT @ (root - loose @ (loose.T @ root)).T)
        heaviness = np.array([squares / weight for _, (weight, squares) in sums])
        freedom = _bell_mccaffrey(values[..., None], vectors, seen, heaviness)
        blind = self.inverse.beside_unidentified(root @ vectors.mT[alone].T)
        local = self._local(freedom)
        return Sandwich(influences @ influences.mT, local, [BlindSpot("clusters", blind)])

    def _local(self, freedom: np.ndarray, deflation: np.ndarray | None = None) -> Satterthwaite:
        variances = 1 / np.maximum(np.diagonal(self.information), TINY)
        return Satterthwaite(np.maximum(freedom, _NO_FREEDOM), variances, deflation)

    @property
    def _batch_rows(self) -> int:
        return self.point.batch_rows(self.rows) // self.point.blocks + 1

    def _over_blocks(self, function: Callable[..., Any], clusters: np.ndarray) -> Any:
        pieces = np.split(clusters, np.cumsum(self.rows.sizes)[:-1])
        results = self.rows.blocks.map(partial(function, self._batch_rows), pieces)
        return results.reduce(lambda result: result, add)


def _bell_mccaffrey(
    values: np.ndarray, vectors: np.ndarray, seen: np.ndarray, heaviness: np.ndarray
) -> np.ndarray:
    """tr(Ω)² / tr(Ω²) for each parameter, with Ω the covariance of the clusters' terms in CR2.

    Sampling weights raise a gradient's variance by their `heaviness`, beyond its information.
    """
    own = heaviness * np.sum(values * seen**2, axis=1).T
    shared = (np.sqrt(heaviness)[:, None, None] * (vectors @ (values * seen))).transpose(2, 0, 1)
    omega = own[..., None] * np.eye(len(heaviness)) - shared @ shared.mT
    return np.trace(omega, axis1=1, axis2=2) ** 2 / (np.sum(omega**2, axis=(1, 2)) + TINY_DOUBLE)


def _row_sums(
    point: ModelAt, counts: Callable[[Batch], Array | None], batch: Batch
) -> tuple[Any, ...]:
    errors, information = point.errors(batch)
    sizes, squares = _sizes(batch, information), batch.inputs.squared()
    each = None if (repeats := counts(batch)) is None else 1 / repeats
    meat = [double(own.gram(each)) for own in point.gradients(batch, errors)]
    sizes, each = (sizes, 1) if each is None else (sizes * each, each)
    pair = namespace(sizes).stack([sizes, information], axis=1)
    second = squares.squared().transposed_product(pair * (sizes * each)[:, None])
    return meat, double(squares.transposed_product(pair)), double(second)


def _sizes(batch: Batch, information: Array) -> Array:
    """The variance of each row's gradient in its outputs, if the likelihood is right."""
    return information if batch.weights is None else information * batch.weights


def _cluster_derivatives(
    point: ModelAt, count: int, most: int, block: Block, clusters: np.ndarray
) -> list[Any]:
    def sums(batch: Batch) -> tuple[Any, ...]:
        weights = np.ones(len(batch)) if batch.weights is None else to_numpy(batch.weights)
        return point.sums(batch), np.array([weights.sum(), weights @ weights])

    ends = np.cumsum(np.bincount(clusters, minlength=count))
    members = np.split(np.argsort(clusters, kind="stable"), ends[:-1])
    return [block.subset(rows).sum(sums, most) for rows in members]


def _cluster_sums(point: ModelAt, most: int, block: Block, clusters: np.ndarray) -> Stacked | None:
    """Pieces of: some clusters, their features' sizes and information, and their gradients."""
    from scipy.sparse import csr_array

    order = np.argsort(clusters, kind="stable")  # So that few clusters come in several batches.

    def sums(batch: Batch) -> Stacked:
        own = clusters[order[batch.position - block.position :][: len(batch)]]
        present, places = np.unique(own, return_inverse=True)
        errors, information = point.errors(batch)
        merge, squares = (
            partial(_indicators, places, len(present)),
            _on_host(batch.inputs.squared()),
        )
        moments = [
            merge(to_numpy(own)) @ squares for own in (_sizes(batch, information), information)
        ]
        gradients = [merge() @ _on_host(own) for own in point.gradients(batch, errors)]
        return Stacked([(present, *map(csr_array, moments + gradients))])

    return block.subset(order).sum(sums, most)


def _indicators(clusters: np.ndarray, count: int, values: np.ndarray | None = None) -> Any:
    from scipy.sparse import csr_array

    values = np.ones(len(clusters)) if values is None else values.astype(np.float64)
    return csr_array((values, (clusters, np.arange(len(clusters)))), (count, len(clusters)))


def _on_host(rows: Operator) -> Any:
    return rows.csr() if isinstance(rows, Sparse) else to_numpy(rows.values)


def _gram(rows: Any) -> np.ndarray:
    mostly_filled = rows.nnz > rows.shape[0] * rows.shape[1] / 4
    return (Dense(rows.toarray()) if mostly_filled else Sparse.from_csr(rows)).gram()
