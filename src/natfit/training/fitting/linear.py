"""Fitting a linear model's weights, and its weight decay."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from natfit.arrays import Array, empty_on, like, on_host, to_numpy
from natfit.data.blas import serial_blas
from natfit.data.rows import Block
from natfit.model.likelihoods import Likelihood, Outcomes, Parametric
from natfit.model.likelihoods.log_link import has_log_link
from natfit.model.network import Network
from natfit.objective import costs
from natfit.objective.curvature import Curvature, FullFisher
from natfit.objective.level_covariance import LevelCovariance
from natfit.objective.model import Model
from natfit.objective.objective import Objective
from natfit.optimize.driver import Result
from natfit.optimize.optimizer import choose
from natfit.posterior import mackay
from natfit.posterior.laplace import Laplace
from natfit.posterior.term_priors import TermDecay
from natfit.predictor import NetworkMember
from natfit.predictor.records import FitStatistics, TrainingLog
from natfit.tables.features import FeatureMap
from natfit.tables.table import Table
from natfit.training.fitting import joint_search
from natfit.training.fitting.held_out_decay import (
    FoldFit,
    fold_fits,
    has_few_rows_per_weight,
    has_more_weights_than_rows,
    held_out_decay,
    held_out_groups,
)
from natfit.training.fitting.parameters import FINEST_TOL, alternate, outcomes_of, with_leverage
from natfit.training.fitting.priors import first_decay, with_hashes_apart
from natfit.training.fitting.solver import Solver, separable
from natfit.training.fitting.statistics import fit_statistics, per_column
from natfit.training.fitting.term_fits import term_fits
from natfit.training.preparing.dataset import Dataset
from natfit.training.progress import Progress
from natfit.training.settings import Settings
from natfit.training.splitting.folds import FOLDS, Fold, Splitter

_DEFAULT_TOL = 0.01  # In standard errors: far below anything that changes a conclusion.
_EXACT_TOL = 1e-10
_TIGHT_TOL = 1e-4  # Below it, a fit with no prior is finished by Newton's method.
_REML_TOL = 5e-4  # Where REML is exact, this gives the four digits that a summary shows.
_FEW_ROWS = 100  # With so few, full precision costs next to nothing.
_MOST_STEPS = 20_000  # A backstop. Only momentum on a hard problem comes near it.
# At a numeric weight decay, the posterior is kept while it costs little beside the fit itself.
_MOST_WEIGHTS_WITH_POSTERIOR = 200
_SINGLE_PRECISION_WORK = 50_000  # Rows times weights. Below it, double precision is no slower.
_LEAST_SINGLE_TOL, _MOST_SINGLE_ROWS = 1e-3, 1e8  # Beyond either, its rounding would show.
_LEAST_SINGLE_VARIANCE = 1e-3  # Of a log mean: a round figure, 10,000 times a loss's rounding.
_STRONG_PRIOR_ROWS = 300  # A first λ of one for so many rows makes a wide problem easy.
_ROWS_TO_COUNT_WEIGHTS = 50  # For each weight. With more, their number is near enough to γ.


@dataclass
class LinearFit:
    """A fit in progress, and then its outcome."""

    splitter: Splitter
    settings: Settings
    features: FeatureMap
    solver: Solver
    decay: mackay.Decay
    tol: float
    result: Result | None = None
    laplace: Laplace | None = None
    curvature: Curvature | None = None  # At the optimum, where there is no `laplace` yet.
    by_evidence: bool = False  # Whether the evidence chose λ, and not the user or held-out rows.
    outcomes: Outcomes | None = None  # At the optimum, for a named family.

    @classmethod
    @serial_blas()
    def of(
        cls,
        splitter: Splitter,
        settings: Settings,
        progress: Progress,
        start: NetworkMember | None = None,
    ) -> "LinearFit":
        """`start` is a fit to similar rows, whose weights and weight decay to begin from."""
        dataset = splitter.dataset
        searched, flat = isinstance(settings.weight_decay, str), settings.is_flat
        features = _features(dataset, bool(settings.fit_intercept))
        decay, levels = first_decay(dataset, features, settings, start)
        tol = _EXACT_TOL if flat or dataset.weight <= _FEW_ROWS else _DEFAULT_TOL
        if isinstance(decay, TermDecay) and decay.is_searched_by_term:
            is_reml = flat and dataset.likelihood.constant_curvature and decay.by_level.any()
            tol = _REML_TOL if is_reml else _DEFAULT_TOL
        tol = tol if settings.tol is None else settings.tol
        network, by_term = Network(features.width, dataset.outputs), isinstance(decay, TermDecay)
        model = Model(network, dataset.likelihood, levels, by_term)
        template = empty_on(settings.device, _precision(dataset, model, tol, flat))
        rows = dataset.rows(features, template)
        if searched and start is None and not costs.posterior_form(model, rows, False).exact:
            # A strong prior makes an easy problem, and its answer is a good start for the next.
            decay = replace(decay, values=decay.values * max(1, rows.weight / _STRONG_PRIOR_ROWS))
        extremes = like(_extremes(dataset, features) * decay.information, template)
        objective = Objective(model, rows, decay.prior(model, template), extremes)
        steps = _MOST_STEPS if settings.max_iter is None else settings.max_iter
        solver = Solver(objective, choose(settings.optimizer), steps, progress)
        fit = cls(splitter, settings, features, solver, decay, tol)
        weights = like(_first_weights(dataset, features, start), template)
        if isinstance(model.likelihood, Parametric):
            fit._solve_with_parameters(model.likelihood, weights)
        else:
            fit._solve(weights)
        return fit

    @property
    def is_searched(self) -> bool:
        shared = isinstance(self.settings.weight_decay, str) and bool(self.decay.units.any())
        return shared or self.decay.is_searched_by_term

    @property
    def is_flat(self) -> bool:
        return self.settings.is_flat and not isinstance(self.decay, TermDecay)

    @property
    def has_doubtful_variance(self) -> bool:
        """Whether the likelihood's variance is so often wrong that errors should not rest on it."""
        likelihood = self.solver.objective.model.likelihood
        return isinstance(likelihood, Parametric) and likelihood.robust_variance

    def _solve_with_parameters(self, likelihood: Parametric, weights: Array) -> None:
        """Fit the weights and the likelihood's own parameters in turn."""

        def refit(own: Parametric) -> Outcomes:
            self._use(own)
            self.laplace = None
            self._solve(weights if self.result is None else self.result.x)
            return self._outcomes(own)

        if likelihood.reweights or (likelihood.free and self.is_searched):
            likelihood, self.outcomes = alternate(likelihood, refit, self.tol)
        else:
            self.outcomes = refit(likelihood)
            likelihood = likelihood.fitted(self.outcomes, max(self.tol, FINEST_TOL))[0]
        self._use(likelihood)
        if self.laplace is not None:
            self.laplace = replace(self.laplace, noise=np.array([likelihood.noise_variance]))

    def _use(self, likelihood: Parametric) -> None:
        self.splitter = replace(
            self.splitter, dataset=self.splitter.dataset.with_likelihood(likelihood)
        )
        self.solver.objective.use_likelihood(likelihood)
        information = likelihood.information(self.splitter.dataset.typical_outputs)
        searched = isinstance(self.settings.weight_decay, str)
        change = information / self.decay.information if searched else 1
        self.decay = replace(self.decay, values=self.decay.values * change, information=information)

    def _outcomes(self, likelihood: Parametric) -> Outcomes:
        """With no prior, parameters that the weights depend on are fitted by maximum likelihood."""
        assert self.result is not None
        objective, weights = self.solver.objective, self.result.x
        outcomes = outcomes_of(objective.model, objective.rows, weights)
        if not likelihood.free or (likelihood.reweights and self.is_flat):
            return outcomes
        if self.laplace is None and len(weights) * _ROWS_TO_COUNT_WEIGHTS < objective.rows.weight:
            return with_leverage(outcomes, len(weights))
        self.laplace = self.laplace or Laplace.at(objective, weights, self.curvature)
        unpenalised = 0 if self.is_flat else int((objective.prior.precisions[0] == 0).sum())
        return with_leverage(outcomes, self.laplace.determined + unpenalised)

    def _solve(self, weights: Array) -> None:
        settings, solver, dataset = self.settings, self.solver, self.splitter.dataset
        flat = self.is_flat
        if self.is_searched:
            self.result = self._search(weights)
        elif flat and settings.max_iter is None and self.tol < _TIGHT_TOL:
            self.result = solver.maximum_likelihood(weights, self.tol)
        else:
            self.result = solver(weights, self.tol)
            self.curvature = solver.objective.curvature_near(self.result.fun, self.tol)
        least_miss = partial(_least_miss, dataset.likelihood)
        if flat and self.result.fun < min(dataset.parts.gather(least_miss)):
            raise separable(dataset.likelihood)

    def _search(self, weights: Array) -> Result:
        objective, decay = self.solver.objective, self.decay
        plain = len(decay.values) == 1 and not isinstance(decay, TermDecay)
        apart = partial(with_hashes_apart, dataset=self.splitter.dataset, features=self.features)
        mixed = plain and len(apart(decay).values) > 1
        wide = plain and has_more_weights_than_rows(objective, self.features)
        may_join = self.settings.optimizer == "auto" and not (wide or mixed)
        if may_join and joint_search.suits(objective, decay):
            if (result := self._search_jointly(weights)).success:
                return result
            decay, weights = self.decay, result.x
        if wide and (folds := self.folds()):
            strong = decay.equivalent_to(self.splitter.dataset.weight)
            self.decay = replace(decay, values=np.array([strong]))
        else:
            found = mackay.search(objective, decay, weights, self.solver, self.tol)
            self.decay, result, self.laplace = found
            folds = self.folds() if has_few_rows_per_weight(objective, self.laplace) else []
            self.by_evidence, weights = not folds, result.x
            if self.laplace.curvature.exact and not mixed:
                return result
        if fits := self.fold_fits(folds or (self.folds() if mixed else [])):
            self.decay = held_out_decay(fits, self.decay) if folds else self.decay
            self.decay = held_out_groups(fits, apart(self.decay)) if mixed else self.decay
            weights = fits[0].weights
            objective.prior = self.decay.prior(objective.model, weights)
        result = self.solver(weights, self.tol)
        self.laplace = Laplace.at(objective, result.x)
        objective.passes += sum(fit.objective.passes for fit in fits)
        return result

    def _search_jointly(self, weights: Array) -> Result:
        objective = self.solver.objective
        search = joint_search.JointSearch(objective, self.decay)
        result = self.solver.follow(search.steps(weights), self.tol)
        self.decay, objective.prior = search.decay, search.decay.prior(objective.model, weights)
        if result.success:
            curvature = objective.measure(FullFisher, result.x)
            self.laplace, self.by_evidence = Laplace.at(objective, result.x, curvature), True
        return result

    def folds(self) -> list[Fold]:
        return self.splitter.folds(FOLDS, self.settings.rng())

    def fold_fits(self, folds: list[Fold]) -> list[FoldFit]:
        dataset, objective = self.splitter.dataset, self.solver.objective
        blank = like(_first_weights(dataset, self.features, None), objective.rows.template)
        return fold_fits(dataset, folds, objective, blank, self.tol)

    @property
    def log(self) -> TrainingLog:
        assert self.result is not None
        return self.solver.log(self.result)

    @property
    def weight_decay(self) -> float | list[float]:
        """As `weight_decay=` takes it. A formula's smooths and random effects are not in it."""
        decay, given = self.decay, self.settings.weight_decay
        values = decay.values[decay.groups]
        own = decay.terms if isinstance(decay, TermDecay) else ()
        for prior in own:
            values[prior.features] = prior.precision[0, 0]
        several = self.settings.has_decay_by_column or given == "relevance" or len(decay.values) > 1
        if several or (own and self.settings.formula is None):
            return per_column(self.splitter.dataset, self.features, values)
        shared = [prior.precision[0, 0] for prior in own if prior.term is None]
        return float(shared[0] if shared else decay.values[0])

    @serial_blas()
    def member(self) -> NetworkMember:
        """With the whole posterior, if the settings ask for one. That may reveal training rows."""
        settings, dataset, objective = self.settings, self.splitter.dataset, self.solver.objective
        result, decay, network = self.result, self.decay, objective.model.network
        assert result is not None
        most = costs.LARGEST_EXACT if settings.is_flat else _MOST_WEIGHTS_WITH_POSTERIOR
        keep = settings.uncertainty
        if keep == "auto":
            keep = isinstance(settings.weight_decay, str) or isinstance(decay, TermDecay)
            keep = keep or network.size <= most
        if keep and self.laplace is None:
            self.laplace = Laplace.at(objective, result.x, self.curvature)
        statistics = fit_statistics(
            dataset, objective, result.x, self.laplace, result.fun, self.weight_decay, self.outcomes
        )
        if isinstance(decay, TermDecay) and self.laplace is not None:
            statistics = self._with_terms(statistics, decay, self.laplace, result.x)
        covariance: Any = self.laplace.covariance if keep and self.laplace else None
        has_levels = isinstance(decay, TermDecay) and (random := decay.by_level).any()
        if covariance is not None and has_levels and not dataset.likelihood.shift_invariant:
            covariance = LevelCovariance.of(covariance, random, objective.prior.pairs)
        covariance = on_host(covariance)
        weights = to_numpy(result.x).astype(np.float64)
        return NetworkMember(self.features, network, weights, covariance, statistics)

    def _with_terms(
        self, statistics: FitStatistics, decay: TermDecay, laplace: Laplace, weights: Array
    ) -> FitStatistics:
        objective, dataset = self.solver.objective, self.splitter.dataset
        is_robust = self.has_doubtful_variance and self.settings.covariance != "model"
        fits = term_fits(dataset, self.features, decay, objective, weights, laplace, is_robust)
        # A flat prior has density 1 in the columns' own units, which makes the evidence REML's.
        scales = self.features.multipliers[to_numpy(objective.prior.precisions[0]) == 0]
        jacobian = objective.model.free_outputs * float(np.log(scales).sum())
        log_evidence = statistics.log_evidence and statistics.log_evidence + jacobian
        return replace(statistics, terms=tuple(fits), log_evidence=log_evidence)


def _features(dataset: Dataset, intercept: bool) -> FeatureMap:
    features = FeatureMap.standard(dataset.statistics, dataset.weight, intercept)
    if features.width == 0:
        raise ValueError(
            "every column of X is zero, and fit_intercept=False: there is nothing to fit"
        )
    return features


def _precision(dataset: Dataset, model: Model, tol: float, flat: bool) -> type:
    """Single precision, where it is faster and its rounding is far inside the tolerance."""
    large = dataset.sizes.sum() * model.network.size > _SINGLE_PRECISION_WORK
    rough = large and tol >= _LEAST_SINGLE_TOL and not flat and _is_noisy(dataset)
    return np.float32 if rough and dataset.weight < _MOST_SINGLE_ROWS else np.float64


def _is_noisy(dataset: Dataset) -> bool:
    """A regression can be exact to many digits, and its standard errors with it.

    The floats of large counts would be too coarse beside their small relative error, too.
    """
    likelihood = dataset.likelihood
    if likelihood.has_noise:
        return has_log_link(likelihood) and dataset.null_variance > _LEAST_SINGLE_VARIANCE
    return likelihood.information(dataset.typical_outputs) < 1 / _LEAST_SINGLE_VARIANCE


def _extremes(dataset: Dataset, features: FeatureMap) -> np.ndarray:
    """The largest square of each standardised column. A constant curvature has no use for them."""
    extremes, numbers = np.zeros(features.width), dataset.statistics.numbers
    if not dataset.likelihood.constant_curvature:
        low, high = numbers.low[features.sources], numbers.high[features.sources]
        farthest = np.maximum(features.shifts - low, high - features.shifts)
        extremes[: len(farthest)] = (farthest * features.scales) ** 2
    return extremes


def _first_weights(
    dataset: Dataset, features: FeatureMap, start: NetworkMember | None
) -> np.ndarray:
    if start is not None and start.features.width == features.width:
        return start.weights
    matrix = np.zeros((features.width, dataset.outputs))
    if features.constant:
        matrix[-1] = dataset.target.base
    return matrix.reshape(-1)


def _least_miss(likelihood: Likelihood, part: Block[Table]) -> float:
    weights = np.ones(1) if part.weights is None else part.weights[part.weights > 0]
    return likelihood.least_miss(part.targets) * weights.min() if len(weights) else np.inf
