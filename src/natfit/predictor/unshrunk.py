"""The fit that a linear model would have had without its prior, on which its summary rests."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from natfit.model.prior import contrasts
from natfit.objective.floors import TINY_DOUBLE
from natfit.schema import stored

# The smallest eigenvalue that is not rounding, in an information matrix with a unit diagonal. Each
# is some tens of times the error of a long sum in that precision.
_RANK_TOL = {False: 1e-12, True: 1e-5}
SUBTRACTION_ERROR = 1e-14  # Of F + Λ − Λ, as a share of Λ: some tens of units in the last place.
# Past this `inflation_of`, simulated p-values of a classifier no longer hold even for no effect.
# With even classes and weak effects it is about three rows for each coefficient.
MOST_INFLATION = 0.3


@stored("blind_spot", "reason directions")
@dataclass(frozen=True)
class BlindSpot:
    """Directions of the parameters, of about unit length, along which nothing can be stated."""

    reason: str
    directions: np.ndarray


@stored("satterthwaite", "freedom variances deflation")
@dataclass(frozen=True)
class Satterthwaite:
    """Each parameter's degrees of freedom, and a rough variance to weigh them by in a sum."""

    freedom: np.ndarray
    variances: np.ndarray
    # The factors by which leverage has shrunk the variances, unless that is already corrected.
    deflation: np.ndarray | None = None

    def mean(self, values: np.ndarray, squares: Any) -> np.ndarray:
        """The mean of `values` for each sum of parameters, given its factors' `squares`."""
        return squares @ (self.variances * values) / (squares @ self.variances + TINY_DOUBLE)

    def corrections(self, squares: Any) -> Any:
        return 1.0 if self.deflation is None else self.mean(self.deflation, squares)


@stored("variance_errors", "covariance changes")
@dataclass(frozen=True)
class VarianceErrors:
    """A `covariance`, and its `changes` with each independent error in the variance components."""

    covariance: np.ndarray
    changes: np.ndarray

    def freedom(self, functions: Any) -> np.ndarray:
        """Satterthwaite's degrees of freedom, for each row of a sparse matrix."""
        variances, *errors = (
            functions.multiply(functions @ own).sum(axis=1)
            for own in (self.covariance, *self.changes)
        )
        return np.maximum(2 * variances**2 / (np.square(errors).sum(axis=0) + TINY_DOUBLE), 1)


@stored("within_levels", "changes covariance noise")
@dataclass(frozen=True)
class WithinLevels:
    """How the parameters change, and how far by chance, if random effects are taken as fixed.

    A random effect is assumed to be unrelated to the other columns. Where it is not, the estimates
    are biased, and those from within the levels are not. This is Hausman's comparison.
    """

    changes: np.ndarray
    covariance: np.ndarray
    noise: np.ndarray  # It scales the covariance, for each column of the changes.

    def squared_biases(self, functions: Any, column: int) -> np.ndarray:
        by_chance = functions.multiply(functions @ self.covariance).sum(axis=1)
        squares = (functions @ self.changes[:, column]) ** 2
        return np.maximum(squares - self.noise[column] * np.maximum(by_chance, 0), 0)


@stored(
    "unshrunk",
    "parameters covariance dispersion freedom blind_spots inflation clusters local features "
    "variance_errors is_sandwich within biases",
)
@dataclass(frozen=True)
class Unshrunk:
    """Estimates, with their covariance.

    `parameters` are as `as_parameters` arranges them, followed by the likelihood's shared ones.
    `covariance` has a matrix for each of their columns, or one for all, which `dispersion` scales.
    """

    parameters: np.ndarray
    covariance: np.ndarray
    dispersion: np.ndarray
    freedom: float = np.inf
    blind_spots: list[BlindSpot] = field(default_factory=list)
    inflation: np.ndarray | None = None  # For each of a classifier's outputs: see `inflation_of`.
    clusters: int | None = None
    local: Satterthwaite | None = None  # Where the covariance is robust.
    # With random effects, which are integrated out: the other features, which have the parameters.
    features: np.ndarray | None = None
    variance_errors: VarianceErrors | None = None
    is_sandwich: bool = False  # Whether the covariance is robust, with no `local` corrections.
    biases: np.ndarray | None = None  # Of the parameters, from taking the levels at their modes.
    within: WithinLevels | None = None  # Where no formula asked for the random effects.


@stored("last_step", "precisions gradient pools lone single_precision")
@dataclass(frozen=True)
class LastStep:
    """What it takes to undo the prior later, by one Newton step from the saved posterior.

    `precisions` is the part of each feature's prior to undo, and `gradient` that of the loss and of
    the rest of the prior, over the `pools` (see `pooling`). The `lone` directions move one row.
    """

    precisions: np.ndarray
    gradient: np.ndarray
    pools: np.ndarray | None = None
    lone: np.ndarray | None = None
    single_precision: bool = False


@stored("no_inference", "reason")
@dataclass(frozen=True)
class NoInference:
    reason: str


Inference = Unshrunk | LastStep | NoInference


def as_parameters(weights: np.ndarray, outputs: int, softmax: bool) -> np.ndarray:
    """A column for each independent output. Softmax has one, over (contrast, feature) pairs."""
    matrix = weights.astype(np.float64).reshape(-1, outputs)
    return (matrix @ contrasts(outputs)).T.reshape(-1, 1) if softmax else matrix


def as_weights(parameters: np.ndarray, outputs: int, softmax: bool) -> np.ndarray:
    if softmax:
        parameters = parameters.reshape(outputs - 1, -1).T @ contrasts(outputs).T
    return parameters.reshape(-1)


def pooling(pools: np.ndarray | None, blocks: int, shared: int = 0) -> Any:
    """The matrix whose columns are the directions that a step may take, or None for all.

    Features with the same number in `pools` move together, and those with −1 stay as they are. A
    feature that one row has must not move on its own, because the step would give that row away.
    """
    if pools is None:
        return None
    from scipy.sparse import block_diag, csr_array, eye_array

    moving = np.flatnonzero(pools >= 0)
    places = moving, np.unique(pools[moving], return_inverse=True)[1]
    one = csr_array((np.ones(len(moving)), places), (len(pools), places[1].max(initial=-1) + 1))
    return block_diag([*[one] * blocks, eye_array(shared)], "csr")


class Inverse(NamedTuple):
    """A generalised inverse R Rᵀ, and the directions that the matrix leaves undetermined."""

    root: np.ndarray
    unidentified: np.ndarray

    @classmethod
    def of(
        cls, information: np.ndarray, allowed: Any, single_precision: bool, error: Any = 0.0
    ) -> "Inverse":
        """Within the `allowed` directions. `error` is any further rounding in the diagonal."""
        tol = rank_tol(single_precision)
        sizes = np.abs(np.diagonal(information)) + error / tol
        if allowed is not None:
            information, sizes = allowed.T @ information @ allowed, sizes @ allowed
        scales = np.where(sizes > 0, sizes, 1)[:, None] ** -0.5
        scaled = scales * information * scales.T
        if allowed is None and (root := _clear_root(scaled, tol)) is not None:
            return cls(scales * root, scales[:, :0])
        values, vectors = np.linalg.eigh(scaled)
        vectors = scales * vectors if allowed is None else allowed @ (scales * vectors)
        known = values > tol * max(values.max(initial=0) / 10, 1)
        return cls(vectors[:, known] / np.sqrt(values[known]), orthonormal(vectors[:, ~known]))

    def times(self, columns: np.ndarray) -> np.ndarray:
        return self.root @ (self.root.T @ columns)

    def beside_unidentified(self, directions: np.ndarray) -> np.ndarray:
        """An orthonormal basis for what `directions` add to the unidentified ones."""
        directions = directions / np.linalg.norm(directions, axis=0)
        return orthonormal(
            directions - self.unidentified @ (self.unidentified.T @ directions), 1e-4
        )


def _clear_root(matrix: np.ndarray, tol: float) -> np.ndarray | None:
    """An inverse's root by Cholesky's quicker method, if no eigenvalue can be near `tol`."""
    try:
        root = np.linalg.inv(np.linalg.cholesky(matrix)).T
    except np.linalg.LinAlgError:
        return None
    # The traces of the inverse and of the matrix bound the extreme eigenvalues.
    return root if np.vdot(root, root) * tol * max(len(matrix) / 10, 1) < 1 else None


def rank_tol(single_precision: bool) -> float:
    return _RANK_TOL[single_precision]


def orthonormal(directions: np.ndarray, shortest: float = 0.0) -> np.ndarray:
    if not directions.size:
        return directions
    basis, lengths, _ = np.linalg.svd(directions, full_matrices=False)
    return basis[:, lengths > shortest]


def for_each_block(directions: np.ndarray, blocks: int, shared: int = 0) -> np.ndarray:
    """Directions of the features' weights, as directions of the parameters."""
    return np.pad(np.kron(np.eye(blocks), directions), ((0, shared), (0, 0)))


def inflation_of(information: np.ndarray, width: int, blocks: int, rank: float) -> np.ndarray:
    """For each output, about the share by which maximum likelihood overstates its log odds.

    With even classes and weak effects that is coefficients ÷ rows (Cordeiro and McCullagh's bias).
    Rare classes and sure predictions leave fewer rows that count, so 4 Σ p(1 − p) stands for them.
    """
    last = slice(width - 1, blocks * width, width)  # The constant, if there is one.
    totals = information[last, last]
    if blocks > 1:
        basis = contrasts(blocks + 1)
        totals = basis @ totals @ basis.T
    return rank / blocks / 4 / np.maximum(totals.diagonal(), 1e-100)
