"""The Auto models: several kinds of member, cross-fitted, and blended by their held-out loss."""

import math
import time
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from natfit.data.blas import serial_blas
from natfit.predictor import Predictor
from natfit.predictor.targets import Quantity
from natfit.training import assessment
from natfit.training.assessment import HeldOut
from natfit.training.calibration import blend_shares
from natfit.training.crossfit import Candidate, CrossFit
from natfit.training.linear import fit_linear
from natfit.training.noise import FittedNoise, fit_noise, for_whole_blend, log_densities
from natfit.training.progress import Progress
from natfit.training.recipes import SCOUT, recipes_for
from natfit.training.settings import Settings
from natfit.training.splits import Fold, Splitter
from natfit.training.targets import likelihood_for
from natfit.training.unseen import with_unseen_levels

_CLEAR_GAIN = 0.05  # In nats for each row.
_LEAST_SHARE = 0.02  # A kind of member that earns less is not worth its time in prediction.


@dataclass
class Blend:
    crossfit: CrossFit
    candidates: list[Candidate]
    noise: FittedNoise | None = None

    @classmethod
    @serial_blas()
    def fit(cls, splitter: Splitter, settings: Settings, progress: Progress) -> "Blend":
        budget = math.inf if settings.time_budget is None else settings.time_budget
        dataset, rng = splitter.dataset, settings.rng()
        if isinstance(dataset.target, Quantity) and dataset.outputs > 1:
            raise ValueError("AutoRegressor takes one target. NetRegressor takes several")
        deadline = time.perf_counter() + budget
        crossfit = CrossFit(dataset, splitter.folds(5, rng), settings, rng, deadline)
        if not crossfit.folds:
            return cls(crossfit, [])
        if settings.task == "regress" and settings.target_transform == "auto":
            crossfit = _with_better_transform(crossfit)
        recipes = recipes_for(crossfit.dataset)
        parts = 3 * len(recipes) + 2
        candidates = [crossfit.linear(splitter, progress.part(0, parts))]
        for index, recipe in enumerate(recipes):
            if crossfit.time_left() > 0:
                share = progress.part(3 * index + 1, parts, 3)
                time_share = 1 / (len(recipes) - index + 0.2)
                candidates.append(crossfit.networks(recipe, share, time_share))
        blend = cls(crossfit, candidates)
        if settings.task == "regress":
            blend.noise = fit_noise(crossfit, blend.pooled, progress.part(parts - 1, parts))
        return blend

    @property
    def folds(self) -> list[Fold]:
        return self.crossfit.folds

    @cached_property
    def shares(self) -> np.ndarray:
        outputs = np.array([candidate.outputs for candidate in self.candidates])
        shares = self._shares(outputs, slice(None))
        kept = shares >= min(_LEAST_SHARE, shares.max())
        shares[kept] = shares[kept] if kept.all() else self._shares(outputs[kept], slice(None))
        return shares * kept

    @property
    def pooled(self) -> np.ndarray:
        """The blend's outputs for the held-out rows."""
        base = self.crossfit.dataset.target.base
        moves = [candidate.outputs - base for candidate in self.candidates]
        return base + np.tensordot(self.shares, moves, 1)

    def predictor(self, fold: int | None = None) -> Predictor:
        """The whole blend, or only its members that never saw the test rows of `fold`."""
        dataset, settings = self.crossfit.dataset, self.crossfit.settings
        if not self.candidates:
            # With no row to hold out, the evidence is the only guard against overfitting.
            evidence = replace(settings, weight_decay="evidence")
            return fit_linear(Splitter(dataset), evidence, Progress())
        pairs = zip(self.candidates, self.shares.tolist(), strict=True)
        members = [member for own, share in pairs if share for member in own.sharing(share, fold)]
        lead = max(self.candidates[1:] or self.candidates, key=lambda own: -own.loss)
        predictor = Predictor(dataset.encoding, dataset.target, members, notes=dict(lead.notes))
        if self.noise is not None:
            predictor.noise, predictor.territory = self.noise.model, dataset.territory()
            if fold is None and len(self.folds) > 1:
                predictor.noise = for_whole_blend(self.noise, self.crossfit, predictor)
        return with_unseen_levels(predictor, dataset) if fold is None else predictor

    def held_out(self) -> HeldOut:
        """Each fold's predictions, from the checkpoints and shares that the other folds chose."""
        outputs = np.array([candidate.impartial for candidate in self.candidates])
        which, pooled = self.crossfit.which_fold, np.empty(outputs.shape[1:])
        for fold in range(len(self.folds)):
            shares = self._shares(outputs, which != fold)
            # What the shares leave goes to the mean of all the rows, which this fold helped to set.
            base = assessment.base_outputs(self.crossfit.dataset, self.folds[fold])
            pooled[which == fold] = base + np.tensordot(shares, outputs[:, which == fold] - base, 1)
        target, last = self.crossfit.dataset.target, self.predictor(len(self.folds) - 1)
        if isinstance(target, Quantity) and self.noise is not None:
            spreads = self.noise.spreads * target.scale
            pooled = np.hstack([pooled * target.scale + target.shift, spreads])
        return assessment.assemble(
            self.crossfit.dataset, self.folds, last.distribution(pooled), last
        )

    def _shares(self, outputs: np.ndarray, rows: Any) -> np.ndarray:
        target, (targets, weights) = self.crossfit.dataset.target, self.crossfit.truth
        return blend_shares(
            likelihood_for(target), target.base, outputs[:, rows], targets[rows], weights[rows]
        )


def _with_better_transform(plain: CrossFit) -> CrossFit:
    """With the target's logarithm, if that clearly raises a quick network's held-out density.

    A tie goes to the target itself, whose mean the members then fit directly.
    """
    dataset = plain.dataset.logged()
    if dataset is None or plain.time_left() <= 0:
        return plain
    logged, weights = replace(plain, dataset=dataset), plain.truth[1]
    gains = _scouted_densities(logged) - _scouted_densities(plain)
    gain = np.average(gains, weights=weights)
    std_error = math.sqrt(np.average((gains - gain) ** 2, weights=weights) / len(gains))
    return logged if gain > _CLEAR_GAIN + std_error else plain


def _scouted_densities(crossfit: CrossFit) -> np.ndarray:
    """Each held-out row's log density, in the target's own units."""
    target, (targets, weights) = crossfit.dataset.target, crossfit.truth
    assert isinstance(target, Quantity)
    means = crossfit.networks(SCOUT, Progress(), 0.1).outputs.astype(np.float64)
    logs = log_densities(means, targets - means, weights) - math.log(target.scale[0])
    return logs - (targets[:, 0] * target.scale + target.shift) if target.log else logs
