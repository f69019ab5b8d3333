"""How a blend's errors vary from row to row, learnt by small networks from its residuals."""

import math
from dataclasses import dataclass, replace

import numpy as np

from natfit.model.likelihoods import Likelihood, LogVariance, Outcomes, Parametric
from natfit.posterior.network_prior import Shrinkage
from natfit.predictor import Predictor
from natfit.predictor.calibrator import DISAGREEMENT, Noise, bounded_exp
from natfit.training.calibrating.noise import noise_by_output, scaled_noise
from natfit.training.calibrating.parameters import rescaled_noise
from natfit.training.calibrating.shares import blend_shares
from natfit.training.fitting.crossfit import CrossFit
from natfit.training.fitting.design import NetworkSpec
from natfit.training.members.networks import Networks
from natfit.training.progress import Progress
from natfit.training.splitting.folds import Fold, Splitter, tested_rows

# Small and strongly decayed, since a squared residual is a very noisy target.
_NETWORK = NetworkSpec((32,), weight_decay=Shrinkage(first=5), clip=2.0, effort=0.5, all_rows=False)
_FEWEST_ROWS = 100  # For a network to learn anything of the noise from.
_WILDEST = 5  # In standard deviations. A wilder residual would decide its whole neighbourhood.
_MOST_ROWS = 2000  # To compare the errors on seen and unseen rows by.
# The whole blend is as good as one fold's members would be with this many times the rows. On three
# tables with little noise, 90% intervals covered 83% to 88% at 2, and 92% to 95% at 1.
_MORE_ROWS = 2**0.5
_NARROW_LOG_VARIANCE = 0.2  # Below it, a logged target can bear one wide Gaussian in its mixture.


@dataclass(frozen=True)
class BlendNoise:
    noise: Noise
    residuals: np.ndarray
    dispersions: np.ndarray  # For the held-out rows, from the fits that never saw them.
    likelihood: Likelihood  # With the parameters that go with this noise.

    @classmethod
    def fit(cls, crossfit: CrossFit, outputs: np.ndarray, progress: Progress) -> "BlendNoise":
        """`outputs` are the blend's, for the held-out rows."""
        (targets, weights), dataset, folds = crossfit.truth, crossfit.dataset, len(crossfit.folds)
        residuals = dataset.stated.residuals(outputs, targets)
        likelihood = dataset.likelihood
        if (fixed := likelihood.fixed_dispersion) is not None:
            return cls(
                Noise(np.array([fixed])), residuals, np.full(outputs.shape, fixed), likelihood
            )
        noise = noise_by_output(outputs, residuals, weights)
        variances = noise.variance * np.exp(noise.trend_at(outputs))
        factors = np.ones_like(variances)
        learnable = len(outputs) >= _FEWEST_ROWS and folds > 1 and residuals.any()
        if learnable and crossfit.time_left() > 0:
            squares = np.minimum(residuals**2 / variances, _WILDEST**2)
            squares /= np.average(squares, 0, weights) + 1e-300
            inner = _on_held_out(crossfit, squares)
            fitted = Networks(_NETWORK).cross_fit(inner, progress, crossfit.time_left())
            outcomes = fitted.outputs[None], squares, weights
            (share,) = blend_shares(LogVariance(), np.zeros(1), *outcomes)
            noise = replace(noise, members=fitted.final, share=float(share))
            factors = bounded_exp(share * fitted.impartial)
        rungs = None
        if dataset.target.log:
            # Under exp(), a wide Gaussian would rule the mean, however small its share.
            rungs = 4 if noise.variance * dataset.target.scale**2 < _NARROW_LOG_VARIANCE else 3
        shape, factor, _ = scaled_noise(residuals, variances * factors, weights, rungs)
        for fold in range(folds * (folds > 1)):
            own = crossfit.which_fold == fold
            impartial = noise_by_output(outputs[~own], residuals[~own], weights[~own])
            variances[own] = impartial.variance * np.exp(impartial.trend_at(outputs[own]))
        noise = replace(noise, variance=noise.variance * factor, shape=shape)
        dispersions = factor * variances * factors
        if isinstance(likelihood, Parametric):
            held_out = Outcomes(outputs, targets, weights)
            likelihood, noise, dispersions = rescaled_noise(
                likelihood, noise, dispersions, held_out
            )
        return cls(noise, residuals, dispersions, likelihood)

    def for_whole_blend(self, crossfit: CrossFit, blend: Predictor) -> Noise:
        """Narrowed, because the whole blend errs less than the members that were measured.

        They saw four fifths of the rows, and were not averaged, so the blend is as good as they
        would be with somewhat more rows. The error has fallen as a power of the rows, and only
        the part of it that training on a row removes can go on falling.
        """
        dataset, (targets, weights) = crossfit.dataset, crossfit.truth
        if self.likelihood.fixed_dispersion is not None:
            return self.noise
        rows = tested_rows(crossfit.folds)
        some = np.argsort(rows)[:: len(rows) // _MOST_ROWS + 1]
        spreads, weights = np.sqrt(self.dispersions[some]), weights[some]
        fitted = dataset.predict(rows[some], blend.outputs)
        seen, unseen = (
            (weights @ (np.abs(own) / spreads)).item()
            for own in (blend.likelihood.residuals(fitted, targets[some]), self.residuals[some])
        )
        reducible = 1 - min((seen / (unseen + 1e-300)) ** 2, 1)
        # The deviation, which is 1 for a model of no rows, has fallen to rows ** −exponent.
        fallen = spreads[:, 0] / math.sqrt(dataset.loss_scale)
        exponent = -np.average(np.log(fallen), weights=weights) / math.log(len(dataset.used))
        deviation_factor = _MORE_ROWS ** -(reducible * np.clip(exponent, 0, 1))
        variance = self.noise.variance * deviation_factor**2
        return replace(self.noise, variance=variance, disagreement=DISAGREEMENT)


def _on_held_out(crossfit: CrossFit, squares: np.ndarray) -> CrossFit:
    """The same test folds, with `squares` as targets, each trained on the other folds' rows."""
    rows, first = np.unique(tested_rows(crossfit.folds), return_index=True)
    dataset = crossfit.dataset.only(rows).retargeted(rows, squares[first], LogVariance())
    others = [np.setdiff1d(rows, fold.test) for fold in crossfit.folds]
    folds = [
        Fold(train if len(train) else rows, fold.test)
        for train, fold in zip(others, crossfit.folds, strict=True)
    ]
    return replace(crossfit, splitter=Splitter(dataset), folds=folds)
