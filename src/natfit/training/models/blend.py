"""The Auto models: several kinds of member, cross-fitted, and blended by their held-out loss."""

import math
import time
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

import natfit.training.members  # noqa: F401  It registers the candidates.
from natfit.data.blas import serial_blas
from natfit.data.shards import add
from natfit.distributions import Distribution, Forecast, NormalMixture
from natfit.distributions.support import Support
from natfit.kernels.threads import at_most
from natfit.model.likelihoods import Gaussian, Likelihood, Outcomes, Parametric
from natfit.model.likelihoods.constant import constant_beside
from natfit.predictor import Calibrator, Member, Predictor
from natfit.predictor.calibrator import Tether
from natfit.training.calibrating.blend_noise import BlendNoise
from natfit.training.calibrating.few_rows import with_held_out_doubt
from natfit.training.calibrating.novelty import with_novelty
from natfit.training.calibrating.odds import with_odds
from natfit.training.calibrating.parameters import pooled_parameters
from natfit.training.calibrating.shape import Shape
from natfit.training.calibrating.shares import base_of, blend_shares
from natfit.training.calibrating.tether import tether_for
from natfit.training.calibrating.trial import Trial, turned_away
from natfit.training.fitting.crossfit import CANDIDATES, Candidate, CrossFit, CrossFitted
from natfit.training.models.linear import linear_model
from natfit.training.models.text_scores import with_text_scored
from natfit.training.models.transform import with_better_transform
from natfit.training.preparing.dataset import Dataset
from natfit.training.progress import Progress
from natfit.training.settings import Settings
from natfit.training.splitting.folds import (
    FOLDS,
    Fold,
    Splitter,
    tested_rows,
    training_rows,
    training_truth,
)

_LEAST_SHARE = 0.02  # A kind of member that earns less is not worth its time in prediction.
_CALIBRATION_COST = 0.6  # Beside the candidates' costs, to leave it some of a budget.
# Folds that hold out so many rows each are so alike that three do for five. Fewer than three could
# not make each other's choices, which an honest held-out score needs.
_LARGE_FOLD, _LARGE_FOLDS = 2000, 3
# With fewer cells, the folds' threads mostly wait for the interpreter, and take half as long again.
_THREADED_CELLS = 10_000


@dataclass
class Blend:
    crossfit: CrossFit
    fitted: list[CrossFitted]
    noise: BlendNoise | None = None
    shape: Shape | None = None

    @classmethod
    @serial_blas()
    def fit(
        cls, splitter: Splitter, settings: Settings, progress: Progress, final: bool = True
    ) -> "Blend":
        """If not `final`, the folds' members serve, and none is added for all the rows."""
        budget = math.inf if settings.time_budget is None else settings.time_budget
        dataset, rng, deadline = splitter.dataset, settings.rng(), time.perf_counter() + budget
        if settings.task == "regress" and dataset.outputs > 1:
            raise ValueError("AutoRegressor takes one target. NetRegressor takes several")
        crossfit = CrossFit(splitter, splitter.folds(FOLDS, rng), settings, rng, deadline, final)
        if not crossfit.folds:
            return cls(crossfit, [])
        crossfit = with_text_scored(crossfit)
        is_dealt = splitter.cv is None and splitter.times is None
        if is_dealt and len(crossfit.folds[0].test) >= _LARGE_FOLD:
            crossfit = replace(crossfit, folds=crossfit.folds[:_LARGE_FOLDS])
        dataset = crossfit.dataset
        if (
            settings.target_transform == "auto"
            and dataset.likelihood == Gaussian()
            and not dataset.has_offsets
        ):
            crossfit = with_better_transform(crossfit)
        candidates = [own for kind in CANDIDATES.values() for own in kind.proposals(dataset)]
        candidates = [own for own in candidates if own.takes_offsets or not dataset.has_offsets]
        blend, spent = cls(crossfit, []), 0.0
        total = sum(own.cost for own in candidates) + _CALIBRATION_COST
        waiting, refused = [own for own in candidates if own.auditions], list[Candidate]()
        for own in sorted(candidates, key=lambda own: own.cost):
            if own in waiting and blend.fitted and crossfit.time_left() > 0:
                waiting, refused = [], turned_away(waiting, crossfit, blend._rivals())
            if own not in refused and (crossfit.time_left() > 0 or not blend.fitted):
                seconds = crossfit.time_left() * own.cost / (total - spent)
                span = progress.part(spent, total, own.cost)
                with _threads_for(dataset):
                    blend.fitted.append(own.cross_fit(blend._on_trial(), span, seconds))
                if (likelihood := blend.fitted[-1].likelihood) is not None:
                    blend.crossfit = crossfit = crossfit.with_likelihood(likelihood)
            spent += own.cost
        blend._fit_parameters()
        if dataset.stated.has_noise:
            span = progress.part(spent, total, _CALIBRATION_COST)
            blend.noise = BlendNoise.fit(blend.crossfit, blend.pooled, span)
            blend.crossfit = crossfit.with_likelihood(blend.noise.likelihood)
        if dataset.support is not None:
            blend.shape = blend._shape(dataset.support)
        return blend

    def _on_trial(self) -> CrossFit:
        """The folds, for a candidate that must add to the members so far."""
        if not self.fitted:
            return self.crossfit
        return replace(self.crossfit, earns=Trial(self.crossfit, self._rivals()).earns)

    def _rivals(self) -> np.ndarray:
        return Blend(self.crossfit, self.fitted).pooled  # A copy, since shares are cached.

    def _shape(self, support: Support) -> Shape | None:
        dataset, (targets, weights) = self.crossfit.dataset, self.crossfit.truth
        plain = dataset.stated.distribution(dataset.target, self._forecast(self.pooled))
        assert isinstance(plain, NormalMixture)
        values = dataset.values(targets)
        return Shape.chosen(plain, values, weights, self.crossfit.which_fold, support)

    def _fit_parameters(self) -> None:
        """Those of the likelihood, to the held-out outputs of the members together."""
        dataset = self.crossfit.dataset
        if isinstance(likelihood := dataset.likelihood, Parametric):
            outputs = np.array([own.outputs for own in self.fitted], np.float64)
            held_out = Outcomes(outputs[0], *self.crossfit.truth)
            likelihood = pooled_parameters(likelihood, self.crossfit.base, outputs, held_out)[0]
            self.crossfit = self.crossfit.with_likelihood(likelihood)

    @property
    def folds(self) -> list[Fold]:
        return self.crossfit.folds

    @cached_property
    def shares(self) -> np.ndarray:
        outputs = np.array([own.outputs for own in self.fitted])
        shares = self._shares(outputs, slice(None))
        kept = shares >= min(_LEAST_SHARE, shares.max())
        shares[kept] = shares[kept] if kept.all() else self._shares(outputs[kept], slice(None))
        return shares * kept

    @cached_property
    def tether(self) -> Tether:
        """Its anchor is numbered among the candidates."""
        outputs = np.array([own.outputs for own in self.fitted])
        return tether_for(self.crossfit, self.shares, outputs, slice(None))

    @property
    def pooled(self) -> np.ndarray:
        """The blend's outputs for the held-out rows."""
        base, outputs = self.crossfit.base, np.array([own.outputs for own in self.fitted])
        return base + np.tensordot(self.shares, self.tether.held(outputs) - base, 1)

    def predictor(self) -> Predictor:
        dataset, settings = self.crossfit.dataset, self.crossfit.settings
        if not self.fitted:
            # With no row to hold out, the evidence is the only guard against overfitting.
            evidence = replace(settings, weight_decay="evidence")
            return linear_model(Splitter(dataset), evidence, Progress())
        predictor = self._of([own.final for own in self.fitted])
        if self.noise is not None and len(self.folds) > 1:
            predictor = predictor.calibrated(
                noise=self.noise.for_whole_blend(self.crossfit, predictor)
            )
        predictor = with_held_out_doubt(predictor, dataset.weight)
        predictor = with_odds(predictor, dataset, tested_rows(self.folds), self.pooled)
        return with_novelty(predictor, dataset, bends=True)

    def without_fold(self, index: int) -> Predictor:
        """Only the members that never saw that fold's test rows."""
        predictor = self._of([[own.by_fold[index]] for own in self.fitted])
        encodings = self.crossfit.fold_encodings
        return replace(predictor, encoding=encodings[index]) if encodings else predictor

    def held_out(self) -> Distribution:
        """Each fold's predictions, from the checkpoints and shares that the other folds chose."""
        dataset, which = self.crossfit.dataset, self.crossfit.which_fold
        outputs = np.array([own.impartial for own in self.fitted])
        pooled = np.empty(outputs.shape[1:])
        for index, fold in enumerate(self.folds):
            shares, own = self._shares(outputs, which != index), which == index
            # What the shares leave goes to the mean of all the rows, which this fold helped to set.
            seen = dataset.offsets(training_rows(fold)), *training_truth(dataset, fold)
            base = constant_beside(dataset.stated, *seen, dataset.outputs)
            base = add(base, dataset.offsets(fold.test))
            held = tether_for(self.crossfit, shares, outputs, ~own).held(outputs[:, own])
            pooled[own] = base + np.tensordot(shares, held - base, 1)
        first, *later = (
            likelihood.distribution(dataset.target, self._forecast(pooled, which == index))
            for index, likelihood in enumerate(self.fold_likelihoods)
        )
        return first.followed_by(later)

    @cached_property
    def fold_likelihoods(self) -> list[Likelihood]:
        """For each fold, the one to predict with. A learnt shape comes from the other folds."""
        if self.shape is None:
            return [self.crossfit.dataset.stated] * len(self.folds)
        return [self.shape.likelihood(without_fold=index) for index in range(len(self.folds))]

    @cached_property
    def _likelihood(self) -> Likelihood:
        return self.crossfit.dataset.stated if self.shape is None else self.shape.likelihood()

    def _forecast(self, pooled: np.ndarray, rows: Any = slice(None)) -> Forecast:
        if (noise := self.noise) is None:
            return Forecast(pooled[rows])
        return Forecast(pooled[rows], dispersion=noise.dispersions[rows], shape=noise.noise.shape)

    def _of(self, groups: list[list[Member]]) -> Predictor:
        """A predictor in which each candidate's share is split among its group of members."""
        pairs = [(own, share) for own, share in zip(groups, self.shares, strict=True) if share]
        shares = tuple(float(share) / len(own) for own, share in pairs for _ in own)
        kinds = np.repeat(np.flatnonzero(self.shares), [len(own) for own, _ in pairs])
        anchors = tuple(np.flatnonzero(np.isin(kinds, self.tether.anchors)).tolist())
        noise = self.noise.noise if self.noise else None
        calibrator = Calibrator(shares, noise=noise, tether=replace(self.tether, anchors=anchors))
        members = [member for own, _ in pairs for member in own]
        lead = min(self.fitted, key=lambda own: own.validation_loss)
        predictor = self.crossfit.dataset.predictor(members, calibrator)
        return replace(predictor, likelihood=self._likelihood, log=lead.log)

    def _shares(self, outputs: np.ndarray, rows: Any) -> np.ndarray:
        dataset, (targets, weights) = self.crossfit.dataset, self.crossfit.truth
        held_out = outputs[:, rows], targets[rows], weights[rows]
        return blend_shares(dataset.stated, base_of(self.crossfit.base, rows), *held_out)


def _threads_for(dataset: Dataset) -> AbstractContextManager[Any]:
    is_small = len(dataset.used) * dataset.encoding.width < _THREADED_CELLS
    return at_most(1) if is_small else nullcontext()
