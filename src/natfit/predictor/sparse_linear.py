"""A linear model of a sparse matrix, which checks the user's entries as it multiplies them.

Checking a matrix, and parting its columns into a table, take three times as long as the product.
Nearly always, they find nothing to refuse, repair or report.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from natfit.arrays import to_numpy
from natfit.kernels import engine_direct
from natfit.model.likelihoods.base import Variance
from natfit.model.operators import Sparse
from natfit.objective.covariance import ExactCovariance, FactoredCovariance
from natfit.predictor.calibrator import Calibrator
from natfit.predictor.chunks import Chunk
from natfit.predictor.member import Member
from natfit.predictor.network import NetworkMember
from natfit.tables import inputs
from natfit.tables.encoding import Encoding, MatrixEncoding
from natfit.tables.placing import raw_terms
from natfit.tables.table import Table

_MANY_ENTRIES = 10_000  # In X. With fewer, the time saved would not repay compiling a kernel.
_LARGEST_ARRAY = 1 << 24  # Numbers. The arrays here cover every column of X, used or not.
_ENTRIES_PER_OUTPUT = 32  # It holds only its outputs, but small chunks keep the threads level.


class NeedsTable(Exception):
    """An entry is out of order, a gap or far out, or the covariance is of no quick kind."""


def unchecked_table(X: Any, encoding: Encoding) -> Table | None:
    """All of a large CSR matrix as it is, which only a `SparseLinear` may read."""
    if not (inputs.is_sparse(X) and X.format == "csr" and X.shape[1:] == (encoding.width,)):
        return None
    sized = len(X.indptr) == X.shape[0] + 1 and len(X.indices) == len(X.data)
    if not (sized and X.dtype.kind in "biuf" and X.dtype.itemsize <= 8 and X.nnz >= _MANY_ENTRIES):
        return None
    return Table(np.empty((X.shape[0], 0), X.dtype), Sparse.from_csr(X))


@dataclass(frozen=True)
class SparseLinear(Member):
    """Its arrays have an entry for each column of X, and all but `limits` one more for a constant.

    The posterior has independent parts along the columns of `basis`. An entry x adds m·x to an
    output, and a·x + b·x² to a part's variance. Each two entries also add their `couplings`.
    """

    limits: np.ndarray
    slopes: np.ndarray
    factors: np.ndarray | None = None  # m, a and b, as (outputs, columns × 3).
    basis: np.ndarray | None = None
    couplings: np.ndarray | None = None

    @classmethod
    def of(
        cls, encoding: Encoding, members: list[Member], calibrator: Calibrator
    ) -> "SparseLinear | None":
        member, ranges = members[0], calibrator.novelty.ranges
        if not (isinstance(encoding, MatrixEncoding) and isinstance(member, NetworkMember)):
            return None
        if len(members) > 1 or member.network.hidden or ranges is None:
            return None
        # Zeros have no entries to check. Where they are ordinary, columns need no centring either.
        is_zero_far = (ranges.edges[0] > 0).any() or (ranges.edges[1] < 0).any()
        is_large = encoding.width * member.network.outputs > _LARGEST_ARRAY
        if is_zero_far or is_large or (calibrator.noise and calibrator.noise.members):
            return None
        largest = np.finfo(np.float32).max
        limits = np.full((encoding.width, 2), [-largest, largest], float)
        limits[encoding.number_columns()] = np.clip(ranges.edges.T, -largest, largest)
        # How much of each column, and then of the constant, is in each feature.
        constant_last = np.roll(np.arange(encoding.width + 1), -1)
        uses = raw_terms(encoding, member.features).csr()[constant_last]
        slopes = uses @ member.direct.matrix.astype(float)
        # Each two entries of a row may be coupled, which is slow where the rows are mostly full.
        is_full = 2 * len(encoding.sparse_columns()) <= len(ranges.typical)
        if is_full or not (calibrator.moderation and (spread := _spread(uses, member))):
            return cls(limits, slopes)
        linear, square, *others = spread
        factors = np.stack([slopes.T, linear.T, square.T], -1).reshape(len(slopes.T), -1)
        # A weight that nothing determines has an infinite variance, which cannot be expanded so.
        return cls(limits, slopes, factors if np.isfinite(factors).all() else None, *others)

    def outputs(self, chunk: Chunk) -> np.ndarray:
        return self._checked(chunk).product(self.slopes) + self.slopes[-1]

    def posterior(self, chunk: Chunk) -> tuple[np.ndarray, Variance]:
        if self.factors is None:
            raise NeedsTable
        rows, count = self._checked(chunk), len(chunk.rows)
        means, spreads = (self.factors[None, :, at].repeat(count, axis=0) for at in (-3, -1))
        engine_direct.add_moments(
            rows.starts, rows.columns, rows.values, self.factors, means, spreads
        )
        if self.couplings is not None:
            spreads += rows.forms(self.couplings)

        def variance(direction: np.ndarray) -> np.ndarray:
            along = direction if self.basis is None else direction @ self.basis
            return np.maximum(np.einsum("ij,ij,ij->i", along, along, spreads), 0)

        return means, variance

    def entries_per_row(self, with_posterior: bool) -> int:
        return _ENTRIES_PER_OUTPUT + 3 * self.slopes.shape[1]

    def _checked(self, chunk: Chunk) -> Sparse:
        whole, span = chunk.table.sparse, chunk.span
        assert whole is not None
        rows = whole.starts[span.start : span.stop + 1], whole.columns, whole.values
        if not engine_direct.are_plain(*rows, self.limits, self._safe):
            raise NeedsTable
        return Sparse(*rows, len(self.slopes))

    @cached_property
    def _safe(self) -> tuple[float, float]:
        return self.limits[:, 0].max(), self.limits[:, 1].min()


def _spread(uses: Any, member: NetworkMember) -> tuple[Any, ...]:
    """a, b, the basis and the couplings, for the two kinds of covariance that are quick."""
    covariance = member.covariance
    if isinstance(covariance, FactoredCovariance) and covariance.layers[0].input_basis is None:
        (layer,) = covariance.layers
        variances = np.broadcast_to(to_numpy(layer.variances), member.direct.matrix.shape)
        basis = None if layer.output_basis is None else to_numpy(layer.output_basis)
        return 2 * (uses * uses[[-1]]) @ variances, uses**2 @ variances, basis
    if not isinstance(covariance, ExactCovariance) or covariance.prior_variances is not None:
        return ()
    if member.network.outputs > 1 or uses.shape[0] ** 2 > _LARGEST_ARRAY:
        return ()
    root = uses @ to_numpy(covariance.root).astype(float)
    couplings, square = root @ root.T, np.zeros((len(root), 1))
    square[-1] = couplings[-1, -1]
    return 2 * couplings[:, -1:], square, None, couplings[..., None]
