"""Inference on the fixed effects of a model with smooths or random effects.

Those stay under their priors, and the levels' effects are integrated out. The weight decay on the
rest is undone by one Newton step.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from natfit.arrays import like, to_numpy
from natfit.data.rows import Batch, Block
from natfit.data.shards import Stacked, add
from natfit.model.prior import Prior
from natfit.objective.linalg import inverse
from natfit.posterior.term_priors import TermDecay, log_det_slope
from natfit.predictor.unshrunk import (
    SUBTRACTION_ERROR,
    BlindSpot,
    Inverse,
    Unshrunk,
    VarianceErrors,
    WithinLevels,
    for_each_block,
)
from natfit.training.fitting import privacy
from natfit.training.fitting.linear import LinearFit
from natfit.training.inferring.derivatives import ModelAt
from natfit.training.inferring.sandwich import FEWEST_CLUSTERS

# The first cut point says what the intercept does. This factor on its information holds it still.
_PIN = 1e6
# A level's prior is cut to this share of itself, or of one row's information if that is less. With
# none at all, a column that is constant within the levels would have no estimate.
_WEAKENED = 0.01
_BATCH_ROWS = 1 << 14  # Whose scores are computed at a time.
_RIDGE = 1e-6  # For each row, on the other weights. It only keeps aliased ones finite.


def mixed_inference(fit: LinearFit, robust: bool) -> Unshrunk:
    mixed = _Profile.of(fit)
    unshrunk, groups = mixed.model_based(), fit.splitter.groups
    clusters = None if groups is None else fit.splitter.clusters()
    if clusters is not None and (mixed.models(clusters) or fit.settings.covariance == "model"):
        clusters = None
    if robust or clusters is not None:
        unshrunk = mixed.robust(unshrunk, clusters)
    if clusters is None and mixed.point.blocks == 1 and not mixed.features.all():
        unshrunk = replace(unshrunk, variance_errors=mixed.variance_errors())
    if not mixed.features.all():
        unshrunk = replace(unshrunk, biases=mixed.biases())
    if fit.settings.formula is None and not mixed.features.all():
        unshrunk = replace(unshrunk, within=mixed.within_levels())
    revealing = privacy.rare_features if unshrunk.is_sandwich else privacy.lone_features
    lone = revealing(fit.splitter.dataset, fit.features)[mixed.features]
    is_classical = fit.settings.is_flat and not unshrunk.is_sandwich
    if fit.settings.store_rows or is_classical or not lone.any():
        return unshrunk
    hidden = for_each_block(np.eye(len(lone))[:, lone], mixed.point.blocks, mixed.point.shared)
    shown = np.outer(1 - hidden.sum(axis=1), 1 - hidden.sum(axis=1))
    if errors := unshrunk.variance_errors:
        errors = VarianceErrors(errors.covariance * shown, errors.changes * shown)
    if within := unshrunk.within:
        changes = within.changes * np.diagonal(shown)[:, None]
        within = replace(within, changes=changes, covariance=within.covariance * shown)
        unshrunk = replace(unshrunk, within=within)
    spots = [
        *unshrunk.blind_spots,
        BlindSpot("rows" if unshrunk.is_sandwich else "one_row", hidden),
    ]
    covariance = unshrunk.covariance * shown
    return replace(unshrunk, covariance=covariance, blind_spots=spots, variance_errors=errors)


@dataclass(frozen=True)
class _Profile:
    """The fit as a function of the parameters that no level owns: those of `features`, a mask.

    `influence` says how every parameter follows as those move.
    """

    fit: LinearFit
    decay: TermDecay
    point: ModelAt
    features: np.ndarray
    kept: Prior  # The smooths' and the levels' part of the prior.
    influence: np.ndarray
    inverse: Inverse
    parameters: np.ndarray

    @classmethod
    def of(cls, fit: LinearFit) -> "_Profile":
        objective, decay, laplace = fit.solver.objective, fit.decay, fit.laplace
        assert isinstance(decay, TermDecay) and laplace is not None and fit.result is not None
        point, features = ModelAt(objective.model, fit.result.x), ~decay.by_level
        own = tuple(prior for prior in decay.terms if prior.term is not None)
        kept = replace(decay, units=0 * decay.units, pins=0.0, terms=own)
        kept_prior = kept.prior(objective.model, np.empty(0))
        undone = to_numpy(objective.prior.precisions[0]) - kept_prior.precisions[0]
        chosen = np.flatnonzero(point.spread(features, 1))
        columns = _covariance_columns(fit, point, chosen)
        precision = inverse((columns[chosen] + columns[chosen].T) / 2)
        pulls = point.spread(undone, 0)[chosen]
        unshrunk = Inverse.of(precision - np.diag(pulls), None, False, SUBTRACTION_ERROR * pulls)
        shrunk = point.parameters[chosen]
        parameters = shrunk + unshrunk.times(pulls[:, None] * shrunk)
        return cls(
            fit, decay, point, features, kept_prior, columns @ precision, unshrunk, parameters
        )

    @property
    def _noise(self) -> np.ndarray:
        assert self.fit.laplace is not None
        return self.fit.laplace.noise

    @property
    def _freedom(self) -> float:
        """The rows' weight, less what the fit has used up."""
        assert self.fit.laplace is not None
        flat = int((self.fit.solver.objective.prior.precisions[0] == 0).sum())
        used = self.fit.laplace.determined / self.point.model.free_outputs + flat
        return max(self.fit.splitter.dataset.weight - used, 1)

    @property
    def _estimates_noise(self) -> bool:
        likelihood = self.point.model.likelihood
        return likelihood.has_noise and likelihood.fixed_dispersion is None

    def model_based(self) -> Unshrunk:
        root = self.inverse.root
        dispersion = np.resize(self._noise, self.parameters.shape[1])
        return Unshrunk(
            self.parameters,
            (root @ root.T)[None],
            dispersion,
            self._freedom if self._estimates_noise else np.inf,
            [BlindSpot("aliased", self.inverse.unidentified)],
            features=np.flatnonzero(self.features),
        )

    def _half_slope(self, covariance: Any) -> Any:
        """The gradient of ½ log det(F + Λ), in the loss's units. Softmax's is not computed."""
        point, likelihood = self.point, self.point.model.likelihood
        if likelihood.constant_curvature or likelihood.shift_invariant:
            return 0.0
        slope = log_det_slope(self.fit.solver.objective, point.weights, covariance)
        return point.arranged(slope) * self._noise / 2

    def biases(self) -> np.ndarray | None:
        """How far the estimates lie from those of Laplace's approximation to the integral.

        They are fitted with each level at its mode, which for small levels draws them toward zero.
        """
        assert self.fit.laplace is not None
        if not np.any(slope := self._half_slope(self.fit.laplace.covariance)):
            return None
        return self.inverse.times(self.influence[: len(slope)].T @ slope)

    def within_levels(self) -> WithinLevels:
        """One Newton step to the fit in which no weight has much of a prior."""
        fit, point = self.fit, self.point
        assert fit.laplace is not None
        prior, ridge = fit.solver.objective.prior, _RIDGE * fit.splitter.dataset.weight
        precisions = to_numpy(prior.precisions[0]).astype(np.float64)
        weak = _WEAKENED * np.minimum(precisions, self.decay.information)
        weak[self.features] = ridge * self.decay.information
        weak_prior = replace(prior, precisions=[like(weak, prior.precisions[0])])
        covariance: Any = fit.laplace.curvature.covariance(weak_prior)
        free = np.tile(self.features, point.blocks)
        weights, chosen = point.parameters[: len(free)], np.flatnonzero(free)
        columns = covariance.solve((np.arange(len(free))[:, None] == chosen).astype(np.float64))
        pulls = np.tile(precisions - weak, point.blocks)[:, None] * weights
        # Firth's correction. Without it, a free effect for each small level inflates the rest.
        pulls += self._half_slope(covariance)
        step = columns.T @ pulls
        root = self.inverse.root[: len(chosen)]
        changes = weights[chosen] + step - self.parameters[: len(chosen)]
        shared, noise = (0, point.shared), np.resize(self._noise, changes.shape[1])
        by_chance = np.pad(columns[chosen] - root @ root.T, shared)
        return WithinLevels(np.pad(changes, (shared, (0, 0))), by_chance, noise)

    def models(self, clusters: np.ndarray) -> bool:
        """Whether the levels of some random effect are those clusters, to judge by their sizes."""
        dataset, first = self.fit.splitter.dataset, self.fit.features.numeric_width
        sizes = np.sort(np.bincount(clusters, dataset.weights(dataset.used)))
        for prior in (own for own in self.decay.terms if own.by_level):
            filled = dataset.statistics.filled[prior.features - first].max(axis=1)
            levels = np.sort(filled[filled > 0])
            if len(levels) == len(sizes) and np.allclose(levels, sizes):
                return True
        return False

    def robust(self, plain: Unshrunk, clusters: np.ndarray | None) -> Unshrunk:
        """A sandwich, whose filling is the rows' gradients and the priors' own variation."""
        rows, bread = self.fit.solver.objective.rows, plain.covariance[0]
        frequencies = self.fit.settings.weight_kind == "frequency"
        if clusters is None:
            by_row = partial(_row_products, self.point, self.influence, frequencies)
            filling = rows.sum(by_row, self.point.batch_rows(rows)) * rows.weight / self._freedom
            count, freedom = None, self._freedom
        else:
            clusters = privacy.without_small_clusters(clusters, len(bread))
            count, pieces = int(clusters.max()) + 1, np.split(clusters, np.cumsum(rows.sizes)[:-1])
            sum_up = partial(_cluster_sums, self.point, self.influence, count)
            sums = rows.blocks.map(sum_up, pieces).reduce(lambda own: own, add)
            # The jackknife's factor, since one cluster's leverage is about one over their number.
            filling, freedom = sums.mT @ sums * (count / max(count - 1, 1)) ** 2, max(count - 1, 1)
        blocks = self.influence[: len(self.influence) - self.point.shared]
        blocks = blocks.reshape(self.point.blocks, -1, len(bread))
        from_priors = sum(own.T @ (self.kept.matrix() @ own) for own in blocks)
        filling = filling + plain.dispersion[:, None, None] * from_priors
        too_few = count is not None and count < FEWEST_CLUSTERS
        return replace(
            plain,
            covariance=bread @ filling @ bread * (not too_few),
            dispersion=np.ones_like(plain.dispersion),
            freedom=freedom,
            blind_spots=plain.blind_spots + [BlindSpot("clusters", np.eye(len(bread)))] * too_few,
            clusters=count,
            is_sandwich=True,
        )

    def variance_errors(self) -> VarianceErrors | None:
        """How the covariance moves with each independent error in the variance components.

        They give Satterthwaite's degrees of freedom. The components' information is Gilmour's
        average of the observed and the expected, which takes one solve for each.
        """
        from scipy.sparse.linalg import spsolve

        assert self.fit.laplace is not None
        root, width = self.inverse.root, len(self.features)
        weights = self.point.parameters[:width, 0] / self._noise[0] ** 0.5
        reach = self.influence[:width] @ root @ root.T
        slopes = [
            slope
            for own in self.decay.terms
            if own.by_level and own.at_zero < len(own.logs)
            for slope in own.derivatives(width)
        ]
        changes = [-reach.T @ (slope @ reach) for slope in slopes]
        pulls = np.array([slope @ weights for slope in slopes]).reshape(-1, width).T
        own, precision = ~self.features, self.kept.matrix()
        before = spsolve(precision[own][:, own].tocsc(), pulls[own]) if slopes else pulls[own]
        after = _times(self.fit, pulls)
        information = pulls[own].T @ before.reshape(pulls[own].shape) - pulls.T @ after
        if self._estimates_noise:  # The noise is a component too.
            total = self._freedom + weights[own] @ (precision @ weights)[own]
            cross = -weights @ pulls
            information = np.block([[information, cross[:, None]], [cross, total]])
            changes.append(root @ root.T)
        if not changes:
            return None
        errors = Inverse.of(information / 2, None, False).root.T
        return VarianceErrors(root @ root.T, np.tensordot(errors, changes, 1))


def _times(fit: LinearFit, columns: np.ndarray) -> np.ndarray:
    assert fit.laplace is not None
    covariance: Any = fit.laplace.covariance
    return covariance.solve(columns) if columns.size else columns


def _covariance_columns(fit: LinearFit, point: ModelAt, chosen: np.ndarray) -> np.ndarray:
    """Those columns of the posterior covariance, over the weights and the likelihood's own."""
    size = fit.features.width * point.blocks
    units = (np.arange(size + point.shared)[:, None] == chosen).astype(np.float64)
    columns = _times(fit, units[:size])
    if not point.shared:
        return columns
    rows = fit.solver.objective.rows
    cross, own = rows.sum(partial(_shared_information, point), point.batch_rows(rows))
    own[0, 0] *= _PIN if fit.features.constant else 1
    gains = _times(fit, cross)
    shared = np.linalg.solve(own - cross.T @ gains, units[size:] - gains.T @ units[:size])
    return np.vstack([columns - gains @ shared, shared])


def _shared_information(point: ModelAt, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
    outputs = point.model.outputs(point.weights, batch)
    information = point.joint(outputs, batch)[1]
    cross = batch.inputs.transposed_product(like(information[:, 0, 1:], outputs))
    return to_numpy(cross), information[:, 1:, 1:].sum(axis=0)


def _scores(point: ModelAt, influence: np.ndarray, batch: Batch) -> np.ndarray:
    """Each row's gradient along the influence, as (columns of parameters, rows, parameters)."""
    errors = point.errors(batch)[0]
    along = like(influence, errors)
    return np.array([to_numpy(own.product(along)) for own in point.gradients(batch, errors)], float)


def _row_products(point: ModelAt, influence: np.ndarray, frequencies: bool, batch: Batch) -> Any:
    scores = _scores(point, influence, batch)
    counted = frequencies and batch.weights is not None
    return scores.mT @ (scores / to_numpy(batch.weights)[:, None] if counted else scores)


def _cluster_sums(
    point: ModelAt, influence: np.ndarray, count: int, block: Block, clusters: np.ndarray
) -> np.ndarray | None:
    def scores(batch: Batch) -> Stacked:
        return Stacked([_scores(point, influence, batch).swapaxes(0, 1)])

    if not len(block):
        return None
    by_row = block.sum(scores, _BATCH_ROWS).array
    sums = np.zeros((count, *by_row.shape[1:]))
    np.add.at(sums, clusters, by_row)
    return sums.swapaxes(0, 1)
