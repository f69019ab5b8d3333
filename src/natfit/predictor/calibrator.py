"""The Calibrator seam: from the members' raw outputs to what the model states."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from natfit.distributions import Forecast, NoiseShape
from natfit.model.likelihoods import Likelihood
from natfit.model.targets import Classes
from natfit.predictor.chunks import Chunk
from natfit.predictor.member import Member, NoPosterior
from natfit.predictor.novelty import Novelty, Screened, along
from natfit.predictor.odds import OddsVariance
from natfit.schema import stored

_WIDEST_LOG_FACTOR = 15  # On the dispersion, either way. It only keeps exp() finite.
DISAGREEMENT = 0.25  # The mean of several members errs less than they differ from each other.


@stored("noise", "variance shape members share trend disagreement")
@dataclass(frozen=True)
class Noise:
    """The dispersion: what a regression cannot explain, on the scale of its outputs.

    It is `variance` times a factor for each row. The factor's logarithm is `share` of the mean
    output of `members`, plus a `trend` in the prediction, given as knots and heights.
    """

    variance: np.ndarray
    shape: NoiseShape = field(default_factory=NoiseShape)
    members: list[Member] = field(default_factory=list)
    share: float = 0.0
    trend: np.ndarray | None = None
    # A blend's predictive variance is at least this share of the variance between its members.
    disagreement: float = 1.0

    def trend_at(self, outputs: np.ndarray) -> Any:
        return 0.0 if self.trend is None else np.interp(outputs, *self.trend)

    def at(self, chunk: Chunk, outputs: np.ndarray) -> np.ndarray:
        # Every member adds the offsets, which are no part of the noise.
        each = (own.outputs(chunk) - chunk.plus_offsets(np.zeros(1)) for own in self.members)
        logs = sum(self.share / len(self.members) * own for own in each)
        factors = bounded_exp(logs + self.trend_at(outputs))
        return np.broadcast_to(self.variance * factors, outputs.shape)


def bounded_exp(logs: Any) -> np.ndarray:
    return np.exp(np.clip(logs, -_WIDEST_LOG_FACTOR, _WIDEST_LOG_FACTOR))


@stored("tether", "anchors reach")
@dataclass(frozen=True)
class Tether:
    """It holds each member's outputs within `reach` of the mean of those numbered `anchors`."""

    anchors: tuple[int, ...] = ()
    reach: float = 0.0

    def held(self, outputs: Any) -> Any:
        if not self.anchors:
            return outputs
        centre = sum(outputs[index] for index in self.anchors) / len(self.anchors)
        return centre + np.clip(outputs - centre, -self.reach, self.reach)


@stored("calibrator", "shares moderation noise novelty odds tether")
@dataclass(frozen=True)
class Calibrator:
    """The pooled outputs are base + Σ share · (member's outputs − base).

    The shares need not sum to 1, so they are a temperature too. `moderation` is a factor on the
    members' posterior variances, and 0 leaves those out.
    """

    shares: tuple[float, ...] = (1.0,)
    moderation: float = 0.0
    noise: Noise | None = None
    novelty: Novelty = field(default_factory=Novelty)
    odds: OddsVariance = field(default_factory=OddsVariance)
    tether: Tether = field(default_factory=Tether)

    def pool(self, outputs: list[np.ndarray], base: np.ndarray) -> np.ndarray:
        if self.shares == (1.0,):
            return outputs[0]
        held = self.tether.held(outputs)
        pooled = sum(share * own for share, own in zip(self.shares, held, strict=True))
        return (pooled + (1 - sum(self.shares)) * base).astype(outputs[0].dtype)

    def forecast(
        self, members: list[Member], likelihood: Likelihood, base: np.ndarray, rows: Screened
    ) -> Forecast:
        chunk, each, variances = rows.chunk, [], 0.0
        for member in members:
            if self.moderation:
                own, variance = member.posterior(chunk)
                own_variances = self.moderation * likelihood.output_variances(own, variance)
                each.append(likelihood.moderate(own, own_variances))
                variances = variances + own_variances
            else:
                each.append(member.outputs(chunk))
        outputs, noise = rows.shifted(self.pool(each, chunk.plus_offsets(base))), self.noise
        if noise is None:
            if likelihood.has_noise:
                raise NoPosterior
            if len(each) > 1 and "classify" not in likelihood.tasks:
                variances = variances + DISAGREEMENT * self._between(each)
            outputs, novelty = self.novelty.moderated(rows, likelihood, outputs)
            return Forecast(outputs, variances, novelty=novelty)
        dispersion, variances = noise.at(chunk, outputs), variances * noise.variance
        # The noise, as a variance of the outputs, is the dispersion over the Fisher information.
        information = likelihood.fisher(outputs, None).diagonal
        if len(each) > 1:
            least = noise.disagreement * self._between(each) - dispersion / information
            variances = np.maximum(variances, least)
        usual = np.maximum(noise.variance / information, dispersion / information + variances)
        novelty = self.novelty.variances(rows, outputs, usual)
        return Forecast(outputs, variances, dispersion, novelty, noise.shape)

    def log_odds(
        self, members: list[Member], likelihood: Likelihood, target: Classes, rows: Screened
    ) -> np.ndarray:
        """The posterior mean and variance of each class's log odds, as (rows, classes, 2)."""
        if len(members) == 1 and self.odds.factor:
            outputs, variance = members[0].posterior(rows.chunk)
            each = [outputs]
            variances = self.odds.of_one(likelihood.odds_variances(target, outputs, variance))
        else:
            each = [member.outputs(rows.chunk) for member in members]
            between = self._between([likelihood.log_odds(target, own) for own in each])
            variances = self.odds.of_several(between)
        outputs = rows.shifted(self.pool(each, rows.chunk.plus_offsets(target.base)))
        if np.any(added := self.novelty.variances(rows, outputs)):
            variances = variances + likelihood.odds_variances(target, outputs, along(added))
        return np.stack([likelihood.log_odds(target, outputs), variances], -1)

    def _between(self, outputs: list[np.ndarray]) -> np.ndarray:
        """The variance between the members."""
        shares = np.add(self.shares, 1e-12)
        return np.average((outputs - np.average(outputs, 0, shares)) ** 2, 0, shares)
