"""The choices that make a network: its inputs, its shape, its prior and its plan of training."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from natfit.arrays import Array, like
from natfit.data.rows import Rows
from natfit.model.likelihoods import Likelihood
from natfit.model.network import Network
from natfit.model.prior import Prior
from natfit.objective.curvature import KroneckerFisher
from natfit.objective.kronecker import WIDEST_FACTOR, Kronecker
from natfit.objective.minibatch import RunningCurvature
from natfit.objective.model import Model
from natfit.optimize.learner import Learner, Schedule
from natfit.optimize.optimizer import Optimizer, choose
from natfit.posterior.network_prior import SHRINKAGES, Shrinkage
from natfit.predictor import NetworkMember
from natfit.tables.features import FeatureMap
from natfit.training.preparing.dataset import Dataset

# These trade time for loss. They were set on the tables of the network and quality benchmarks.
_ROUNDS = 12  # In a run of the usual length. Each costs a held-out pass and a revised prior.
_STEPS_PER_ROOT_ROW = 5
_BATCH_ROWS_PER_ROOT_ROW = 4
_RADIUS = 1.6  # Over the root of the number of steps. A larger one learns faster, and jitters more.
_WIDEST_RADIUS = 0.16
_STEADY_BATCH = 64  # Rows. A smaller batch has a noisy gradient, and takes a shorter step.
_CURVATURE_ROWS = 2000  # To measure Kronecker factors on, for an optimiser that keeps none.
_FIRST_NOISE = 0.3  # A guess at the noise's share of the target's variance, until it is measured.
_STALE_CURVATURE = 1.5  # A running curvature that is off by this round factor is begun again.


@dataclass(frozen=True)
class NetworkSpec:
    """A kind of network, whatever the data."""

    hidden: tuple[int, ...]
    activation: str = "silu"
    weight_decay: Any = "auto"
    optimizer: Any = "auto"
    epochs: Any = "auto"
    batch_size: Any = "auto"
    bins: int = 0
    clip: float = 3.0  # Inputs level off at this many standard deviations.
    step_scale: float = 1.0  # A factor on the size of the steps.
    effort: float = 1.0  # A factor on the automatic number of steps.
    revision_interval: int = 1  # The fewest rounds between revisions of the prior.
    all_rows: bool = True  # Whether a blend also gets a member that trains on every row.
    open_ended: bool = False  # Whether more rows will come.


@dataclass(frozen=True)
class EpochPlan:
    """Epochs, in rounds. The prior is revised, and the held-out loss measured, between rounds."""

    rows: int
    epochs: int
    rounds: int
    settling: int  # The rounds that the weights need to catch up with a change in the prior.
    batch_size: int
    radius: float

    @classmethod
    def of(cls, rows: int, optimizer: Optimizer, spec: NetworkSpec) -> "EpochPlan":
        # Steps and rows per step both grow as the root of the rows, so the work grows as the rows.
        root, epochs, size = math.sqrt(rows + 200), spec.epochs, spec.batch_size
        if size == "auto":
            size = round(
                optimizer.batch_scale * min(_BATCH_ROWS_PER_ROOT_ROW * root, max(512, root / 2))
            )
            size = min(size, max(math.ceil(rows / 2), 32))
        per_epoch = math.ceil(rows / size)
        usual = spec.effort * _STEPS_PER_ROOT_ROW * root * optimizer.epoch_scale / per_epoch
        epochs = max(round(usual), 3) if epochs == "auto" else epochs
        fewest = math.ceil(_ROUNDS * min(spec.effort, 1))
        rounds = min(epochs, max(fewest, round(fewest * epochs / usual)), 1000)
        radius = spec.step_scale * radius_for(optimizer, epochs * per_epoch, size, rows)
        settling = max(round(usual / fewest * rounds / epochs), spec.revision_interval)
        return cls(rows, epochs, rounds, settling, size, radius)

    def epochs_through(self, index: int) -> int:
        return (index + 1) * self.epochs // self.rounds

    def schedule(self, index: int, total: float) -> Schedule:
        first, last = self.epochs_through(index - 1), self.epochs_through(index)
        start, end = (1 - epoch / self.epochs for epoch in (first, last))
        return Schedule(self.batch_size, total, self.radius, start, end, last - first)


def radius_for(optimizer: Optimizer, steps: int, batch_size: int, rows: float) -> float:
    """As in any stochastic descent, a longer run and a noisier gradient want a smaller step."""
    steadiness = min(batch_size / min(rows / 2, _STEADY_BATCH), 1)
    radius = min(_RADIUS * optimizer.step_scale / math.sqrt(steps), _WIDEST_RADIUS)
    return radius * math.sqrt(steadiness)


@dataclass(frozen=True)
class NetworkDesign:
    """A spec, made to fit one data set."""

    features: FeatureMap
    model: Model
    base: np.ndarray
    optimizer: Optimizer
    plan: EpochPlan
    weight_decay: float | Shrinkage
    columns: np.ndarray  # For each input, the column of X that it comes from.
    input_energy: float
    start: NetworkMember | None
    loss_scale: float  # The squared radius and the first λ are in these units.
    typical_outputs: np.ndarray  # The base, with the mean offset.
    output_scale: float  # About how far the outputs will range, if that is well below 1.

    @classmethod
    def of(
        cls, dataset: Dataset, spec: NetworkSpec, start: NetworkMember | None = None
    ) -> "NetworkDesign":
        """`start` is a network to go on from, whose features and shape stay."""
        features = _features(dataset, spec) if start is None else start.features
        network = Network(features.width, dataset.outputs, spec.hidden, spec.activation)
        if start is not None and start.network != network:
            raise ValueError("hidden and activation cannot change when training goes on")
        optimizer = choose(spec.optimizer)
        entries = dataset.statistics.filled.sum() / dataset.weight
        return cls(
            features=features,
            model=Model(network, dataset.likelihood),
            base=dataset.target.base,
            optimizer=optimizer,
            plan=EpochPlan.of(len(dataset.used), optimizer, spec),
            weight_decay=SHRINKAGES.get(spec.weight_decay, spec.weight_decay),
            columns=features.columns(dataset.encoding),
            # The variance of a ramp is about a fifth.
            input_energy=len(features.sources) + len(features.ramp_sources) / 5 + entries + 1,
            start=start,
            loss_scale=dataset.loss_scale,
            typical_outputs=dataset.typical_outputs,
            output_scale=math.sqrt(min(dataset.null_variance, 1)),
        )

    def using(self, likelihood: Likelihood) -> "NetworkDesign":
        """With other values of the likelihood's own parameters."""
        return replace(self, model=replace(self.model, likelihood=likelihood))

    @property
    def step_products(self) -> int:
        """The multiplications in a step's forward pass."""
        return self.model.network.size * self.plan.batch_size

    @property
    def revision_interval(self) -> int:
        """Rounds between revisions of the prior, so that they cost no more than the training."""
        network, plan = self.model.network, self.plan
        # Both in floating-point operations, and a round with an allowance for Python's own time.
        eigenvectors = sum(side**3 for side, _ in network.shapes if side <= WIDEST_FACTOR) * 20
        one_round = 6 * network.size * plan.rows * plan.epochs / plan.rounds + 1e9
        return max(plan.settling, min(math.ceil(eigenvectors / one_round), plan.rounds // 4))

    def learner(self, template: Array, rng: np.random.Generator) -> Learner:
        network, decay, (own,) = self.model.network, self.weight_decay, rng.spawn(1)
        # A strong prior would have to undo large first weights.
        smallness = max(decay.first, 1) if isinstance(decay, Shrinkage) else 1
        if isinstance(decay, Shrinkage):
            # λ is relative to the noise variance, which is well below the target's.
            decay = decay.first * (_FIRST_NOISE if self.model.likelihood.has_noise else 1)
            decay *= self.loss_scale
            if self.start is not None and self.start.statistics is not None:
                decay = float(np.min(self.start.statistics.weight_decay)) or decay
        if self.start is None:
            weights = network.initial_weights(own, self.input_energy * smallness)
            network.split(weights)[-1] *= self.output_scale
            network.split(weights)[-1][-1] = self.base
        else:
            weights = self.start.weights
        prior = Prior.uniform(network, decay, template)
        return Learner(
            self.model, self.optimizer, prior, like(weights, template), own, self.loss_scale
        )

    def switched(self, learner: Learner, likelihood: Likelihood, rows: Rows) -> Learner:
        """`learner` with other values of the likelihood's parameters, which rescale its losses."""
        typical = self.typical_outputs
        change = likelihood.information(typical) / learner.model.likelihood.information(typical)
        new = replace(learner, model=self.using(likelihood).model)
        before, after = (own.measured(rows).loss for own in (learner, new))
        new.loss = learner.loss * after / before if before > 0 else after
        new.loss_scale *= change
        if isinstance(self.weight_decay, Shrinkage):
            new.prior = replace(
                new.prior, precisions=[own * change for own in new.prior.precisions]
            )
        if not 1 / _STALE_CURVATURE < change < _STALE_CURVATURE:
            new.curvature = RunningCurvature(steps=learner.curvature.steps)
        return new

    def factors(self, kept: Kronecker | None, rows: Rows, weights: Array) -> Kronecker:
        """Those that the optimiser `kept` or, if it has no use for any, fresh ones."""
        if kept is not None:
            return kept
        share = min(1, _CURVATURE_ROWS / rows.count)
        moments = KroneckerFisher.measure(self.model, rows, weights, share).statistic
        return Kronecker.from_moments(self.model, moments)

    def revised_prior(self, learner: Learner, rows: Rows) -> Prior:
        if not isinstance(self.weight_decay, Shrinkage) or not math.isfinite(learner.loss):
            return learner.prior
        likelihood = learner.model.likelihood
        factors = self.using(likelihood).factors(learner.curvature.factors, rows, learner.weights)
        noise = float(likelihood.implied_dispersion(learner.loss, self.model.network.outputs))
        if not likelihood.has_noise:
            # Counts that vary more than the likelihood allows would pass for signal.
            noise = max(noise, min(2 * learner.loss, learner.loss_scale))
        return self.weight_decay.revised(
            learner.prior, learner.weights, factors, noise, self.columns, learner.loss_scale
        )


def _features(dataset: Dataset, spec: NetworkSpec) -> FeatureMap:
    features = FeatureMap.standard(dataset.statistics, dataset.weight)
    if spec.open_ended:
        # The first rows may be few, and say little of the quantiles.
        return features.with_constant_columns(dataset.statistics)
    features = features.robust(dataset.ordered_sample, spec.clip)
    return features.binned(dataset.ordered_sample, spec.bins) if spec.bins else features
