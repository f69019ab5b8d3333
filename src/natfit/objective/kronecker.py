"""Each layer's Fisher matrix as A ⊗ G: second moments of its inputs and of its output errors.

A factor too wide to factorise is kept as its diagonal, a vector.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from natfit.arrays import Array, double, like, namespace, to_numpy
from natfit.data.rows import Batch
from natfit.model.network import Network, Trace, join
from natfit.model.operators import Dense, Operator
from natfit.model.prior import Prior, contrasts
from natfit.model.row_fisher import row_sums
from natfit.objective.covariance import FactoredCovariance, LayerCovariance
from natfit.objective.floors import LEAST_CURVATURE, TINY
from natfit.objective.linalg import inverse, inverse_root, plus_diagonal, root_log_det
from natfit.objective.model import Model

# A whole factor preconditions better than its diagonal, and costs its width cubed to invert. Each
# width is a power of two, and 513 leaves room for the constant input.
WIDEST_FACTOR = 2048
_WIDEST_SPARSE = 513  # A network's step on sparse rows is too cheap to pay for a larger factor.
_NOISY_WIDTH = 513  # A minibatch has fewer rows than this, so it cannot pin a wider factor.

# More damping overfits less, and learns weak directions more slowly. All are round figures.
# The inputs' leading eigenvalue is divided by one of these. The second is for wide factors, with
# which networks on images overfitted.
_LEADING_DIVISOR, _NOISY_LEADING_DIVISOR = 50, 5
_ERROR_DAMPING_FACTOR = 1.5  # Times the inputs' damping.
_LEAST_ERROR_DAMPING = 1e-2


def layer_moments(
    model: Model,
    trace: Trace,
    batch: Batch,
    rng: np.random.Generator,
) -> list[tuple[Array, Array, Array]]:
    """For each layer, sums over the batch: weighted input moments, error moments, and the weight.

    A row's inputs count by how much curvature the row carries. With one output, that makes the last
    layer exact.
    """
    fisher = model.likelihood.fisher(trace.outputs, batch.weights)
    xp, network, sides = namespace(trace.outputs), model.network, []
    if network.hidden:
        for errors in network.backward(trace, model.sampled_errors(trace, batch, rng))[:-1]:
            sides.append((_moments(Dense(errors), None), xp.vecdot(errors, errors)))
    diagonal = fisher.diagonal
    narrow = network.outputs <= WIDEST_FACTOR
    sides.append((fisher.total() if narrow else xp.sum(diagonal, axis=0), row_sums(diagonal)[:, 0]))
    if network.hidden:
        # Half of the weight is spread evenly, so that a few hard rows cannot decide the factor.
        sides = [(errors, shares + xp.mean(shares)) for errors, shares in sides]
    layers = zip(trace.inputs, sides, strict=True)
    widest = (
        _WIDEST_SPARSE if network.hidden and not isinstance(batch.inputs, Dense) else WIDEST_FACTOR
    )
    return [(_moments(x, shares, widest), errors, shares.sum()) for x, (errors, shares) in layers]


def _moments(rows: Operator, weights: Array | None, widest: int = WIDEST_FACTOR) -> Array:
    if rows.shape[1] <= widest:
        return rows.gram(weights)
    if weights is None:
        return rows.squared().array().sum(axis=0)
    return rows.squared().transposed_product(weights[:, None])[:, 0]


@dataclass(frozen=True)
class Kronecker:
    """`inputs` holds each layer's A, a mean over rows, and `errors` its G, a sum over rows."""

    model: Model
    inputs: list[Array]
    errors: list[Array]

    @classmethod
    def from_moments(cls, model: Model, moments: list[Any], scale: Array = 1.0) -> "Kronecker":
        inputs = [moment / (weight + TINY) for moment, _, weight in moments]
        return cls(model, inputs, [errors * scale for _, errors, _ in moments])

    def toward(self, other: "Kronecker", share: float) -> "Kronecker":
        """A running average."""

        def mix(old: list[Array], new: list[Array]) -> list[Array]:
            return [a + share * (b - a) for a, b in zip(old, new, strict=True)]

        return Kronecker(self.model, mix(self.inputs, other.inputs), mix(self.errors, other.errors))

    def preconditioner(self, prior: Prior, damping: float) -> "FactoredInverse":
        """An inverse that needs no eigenvectors, because prior and damping go into the factors.

        A factor gains `damping` times its mean eigenvalue. Inputs gain a share of their leading
        eigenvalues too: where a few directions hold most of the variance, the rest are noise.
        """
        sides = []
        for inputs, errors, precision in zip(
            self.inputs, self.errors, prior.precisions, strict=True
        ):
            mean_error = _trace(errors) / len(errors) + LEAST_CURVATURE
            noisy = len(inputs) > _NOISY_WIDTH and inputs.ndim == 2 and self.model.network.hidden
            divisor = _NOISY_LEADING_DIVISOR if noisy else _LEADING_DIVISOR
            leading = _leading_eigenvalue(inputs) / divisor
            typical = _trace(inputs) / len(inputs) + leading
            ridge = precision / mean_error + damping * typical
            error_ridge = max(_ERROR_DAMPING_FACTOR * damping, _LEAST_ERROR_DAMPING) * mean_error
            sides.append((_damped_inverse(inputs, ridge), _damped_inverse(errors, error_ridge)))
        return FactoredInverse(self.model.network, sides)

    def determined(self, prior: Prior) -> list[np.ndarray]:
        """γ for each layer and input, as `evidence.determined` gives it from the covariance.

        Beyond the first layer each input gets an equal share of the total, which eigenvalues give
        in a third of the time that eigenvectors take.
        """
        counts = []
        for index, precision in enumerate(map(double, prior.precisions)):
            redundant = self.model.likelihood.shift_invariant and index == len(self.inputs) - 1
            inputs, errors = double(self.inputs[index]), _eigenvalues(double(self.errors[index]))
            errors, penalised = errors[int(redundant) :], to_numpy(precision) > 0
            if index and inputs.ndim == 2 and len(errors) > 1:
                count = _layer_count(inputs, errors, precision) / max(penalised.sum(), 1)
            else:
                layer = _layer_covariance(inputs, errors, None, precision, False)[0]
                count = len(errors) - to_numpy(precision * layer.input_variances())
            counts.append(np.maximum(count, 0) * penalised)
        return counts

    def covariance(self, prior: Prior) -> FactoredCovariance:
        layers, log_det = [], 0.0
        for index, precision in enumerate(prior.precisions):
            redundant = self.model.likelihood.shift_invariant and index == len(self.inputs) - 1
            errors, output_basis = _error_spectrum(double(self.errors[index]), redundant)
            layer, part = _layer_covariance(
                double(self.inputs[index]), errors, output_basis, double(precision), redundant
            )
            layers.append(layer)
            log_det += part
        return FactoredCovariance(layers, log_det)


@dataclass(frozen=True)
class FactoredInverse:
    network: Network
    sides: list[tuple[Array, Array]]

    def __call__(self, vector: Array) -> Array:
        results = []
        for matrix, (left, right) in zip(self.network.split(vector), self.sides, strict=True):
            matrix = left @ matrix if left.ndim == 2 else left[:, None] * matrix
            results.append(matrix @ right if right.ndim == 2 else matrix * right)
        return join(results)


def _trace(factor: Array) -> Array:
    return factor.sum() if factor.ndim == 1 else factor.trace()


def _leading_eigenvalue(factor: Array) -> Array:
    """tr(A²)/tr(A): the mean of the eigenvalues, each weighted by itself."""
    flat = factor.reshape(-1)
    return (flat @ flat) / (_trace(factor) + TINY)


def _damped_inverse(factor: Array, ridge: Array) -> Array:
    return 1 / (factor + ridge) if factor.ndim == 1 else inverse(plus_diagonal(factor, ridge))


def _eigenvalues(factor: Array) -> Array:
    xp = namespace(factor)
    return factor if factor.ndim == 1 else xp.linalg.eigvalsh(factor).clip(min=0)


def _error_spectrum(errors: Array, redundant: bool) -> tuple[Array, Array | None]:
    """G's eigenvalues and eigenvectors. Softmax's redundant direction comes first."""
    if errors.ndim == 1:
        return errors, None
    xp = namespace(errors)
    if not redundant:
        values, basis = xp.linalg.eigh(errors)
        return xp.clip(values, min=0), basis
    free = like(contrasts(len(errors)), errors)
    values, basis = xp.linalg.eigh(free.T @ errors @ free)
    shift = xp.full_like(free[:, :1], 1 / math.sqrt(len(errors)))
    values = xp.concat([xp.zeros_like(values[:1]), xp.clip(values, min=0)])
    return values, xp.concat([shift, free @ basis], axis=1)


def _layer_covariance(
    inputs: Array, errors: Array, output_basis: Array | None, precision: Array, redundant: bool
) -> tuple[LayerCovariance, float]:
    """(A ⊗ G + Λ ⊗ I)⁻¹ and its log determinant.

    Whitening by ḡA + Λ makes ḡA and Λ sum to the identity, so one basis diagonalises both, even
    where Λ is zero.
    """
    xp = namespace(inputs)
    mean_error = errors.mean() + TINY
    if inputs.ndim == 1:
        basis, whitening = None, 0.0
        curvatures = inputs[:, None] * errors + precision[:, None]
    else:
        basis = root = inverse_root(plus_diagonal(mean_error * inputs, precision))
        whitening, curvatures = root_log_det(root), xp.ones_like(root[:, :1])
        if len(errors) > 1:
            shares, rotation = xp.linalg.eigh(mean_error * (root.T @ inputs @ root))
            basis, shares = root @ rotation, shares.clip(min=0, max=1)[:, None]
            curvatures = shares * (errors / mean_error) + (1 - shares)
    variances = 1 / (curvatures + LEAST_CURVATURE)
    logs, free = xp.log(variances), len(errors) - redundant
    if redundant and output_basis is not None:
        variances[:, 0], logs = 0, logs[:, 1:]
    elif redundant:
        variances *= free / len(errors)
    log_det = free * (float(xp.sum(xp.mean(logs, axis=1))) + whitening)
    return LayerCovariance(variances, basis, output_basis), log_det


def _layer_count(inputs: Array, errors: Array, precision: Array) -> float:
    """The trace of (A ⊗ G + Λ ⊗ I)⁻¹(A ⊗ G) over the penalised weights, by the same whitening."""
    mean_error = errors.mean() + TINY
    root = inverse_root(plus_diagonal(mean_error * inputs, precision))
    shares = _eigenvalues(mean_error * (root.T @ inputs @ root)).clip(max=1)
    shares = shares[: int((precision > 0).sum()), None]  # A flat prior leaves the data all of it.
    from_data = shares * (errors / mean_error)
    return float((from_data / (from_data + 1 - shares + LEAST_CURVATURE)).sum())
