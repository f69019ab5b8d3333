"""A distribution of any shape: a rising function of the target is a standard Gaussian.

This is a conditional transformation model. The function is a broken line, so the CDF, the
quantiles and the moments all have closed forms.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from natfit.distributions.real import RealDistribution
from natfit.distributions.support import Support
from natfit.schema import stored

_FAR = 1e3  # In spreads: where the outermost pieces end, with no probability left beyond them.
_UNITS = 16  # Whole numbers around the mean whose probabilities are added up one by one.
_BLOCK = 1 << 17  # Entries to work on at a time, which a core's cache holds.
_ROW_ENTRIES = 64  # About the most pieces that a row has.
_NARROWEST = 1e-6  # In normal scores: a cell whose ends' CDFs can still be subtracted.
_MOST_STEPS = 60  # To find an offset. Newton's method takes about four, and bisection the rest.
_TOLERANCE = 1e-5  # On the last of those steps, which leaves an error of about its square.
_LARGEST_SCORE = 38.0  # Beyond it, a Gaussian's tail is too small for a float.


@stored("broken_line", "knots heights")
@dataclass(frozen=True)
class BrokenLine:
    """A line through some points, which goes straight on beyond the first and the last."""

    knots: np.ndarray
    heights: np.ndarray

    def __call__(self, x: np.ndarray) -> np.ndarray:
        knots, slopes = self.knots, self._slopes
        beyond = slopes[0] * np.minimum(x - knots[0], 0) + slopes[-1] * np.maximum(x - knots[-1], 0)
        return np.interp(x, knots, self.heights) + beyond

    def slope(self, x: np.ndarray) -> np.ndarray:
        return self._slopes[np.searchsorted(self.knots[1:-1], x, "right")]

    @property
    def _slopes(self) -> np.ndarray:
        return np.diff(self.heights) / np.diff(self.knots)


@stored("transformation", "of_residual of_value")
@dataclass(frozen=True)
class Transformation:
    """A target's normal score is the sum of two rising lines, less an offset for each row.

    One is in its residual, and gives the noise its skew and its tails. The other, if there is one,
    is in its value, for what stays in place as the prediction moves, such as a heap near zero.
    """

    of_residual: BrokenLine
    of_value: BrokenLine | None = None


class Placement(NamedTuple):
    """For each row, as a column: where the transformation's two lines lie."""

    centre: np.ndarray  # A residual is (y − centre) / spread.
    spread: np.ndarray
    shift: np.ndarray  # The line in the value is read at (y − shift) / stretch,
    stretch: np.ndarray
    widening: np.ndarray  # and divided by this.

    def at(self, rows: slice) -> "Placement":
        return Placement(*(own[rows] for own in self))


class _Pieces(NamedTuple):
    """Between two `scores`, which run from −∞ to ∞, the target is intercept + slope · score."""

    scores: np.ndarray
    intercepts: np.ndarray
    slopes: np.ndarray

    def at(self, rows: np.ndarray) -> "_Pieces":
        return _Pieces(*(own[rows] for own in self))

    def moments(self, offsets: np.ndarray, second: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """The target's mean, and either its derivative in the offset or the `second` moment."""
        from scipy.special import ndtr

        u = np.clip(self.scores - offsets[:, None], -_LARGEST_SCORE, _LARGEST_SCORE)
        density = np.exp(-0.5 * u * u) / math.sqrt(2 * math.pi)
        # The integrals of 1, u and u² over each piece.
        mass, first = np.diff(ndtr(u)), -np.diff(density)
        square = mass - np.diff(u * density)
        a, b = self.intercepts + self.slopes * offsets[:, None], self.slopes
        mean, covariances = np.vecdot(a, mass) + np.vecdot(b, first), a * first + b * square
        if second:
            return mean, np.vecdot(a, a * mass + b * first) + np.vecdot(b, covariances)
        return mean, covariances.sum(axis=1)  # By Stein's lemma.


@dataclass(frozen=True)
class TransformedNormal(RealDistribution):
    """Each row's offset is whatever gives it its entry of `means`."""

    means: np.ndarray
    placement: Placement
    transformation: Transformation
    support: Support

    @property
    def mean(self) -> np.ndarray:
        return self.means

    @cached_property
    def std(self) -> np.ndarray:
        variances = np.empty(len(self))
        for rows, block in self._blocks():
            variances[rows] = block._pieces().moments(self.offsets[rows], second=True)[1]
        return np.sqrt(np.maximum(variances, 0))

    def _quantile(self, levels: np.ndarray) -> np.ndarray:
        from scipy.special import ndtri

        wanted = ndtri(levels) + self.offsets[:, None]
        for rows, block in self._blocks(levels.shape[-1]):
            knots = block._knots()
            wanted[rows] = _interpolated(wanted[rows], block._scores(knots), knots)
        return self.support.observed(wanted)

    def _cdf(self, y: np.ndarray) -> np.ndarray:
        from scipy.special import ndtr

        top = self.support.cell(np.floor(y) if self.support.whole else y)[1]
        return ndtr(self._standard(top)) * (y >= self.support.low)

    def _log_density(self, y: np.ndarray) -> np.ndarray:
        lower, upper = self.support.cell(y)
        low, high = self._standard(lower), self._standard(upper)
        with np.errstate(divide="ignore"):
            density = np.log(self._slope(y)) - 0.5 * (low**2 + math.log(2 * math.pi))
        # A cell that is too narrow to subtract its ends has the density times its width.
        density += np.log(np.where((lower < upper) & np.isfinite(upper - lower), upper - lower, 1))
        logs = np.where(high > low + _NARROWEST, log_normal_mass(low, high), density)
        return np.where((y < self.support.low) | (y > self.support.high), -np.inf, logs)

    def _atom(self, y: np.ndarray) -> np.ndarray:
        lower, upper = self.support.cell(y)
        return np.exp(self._log_density(y)) * (lower < upper) * (self.support.observed(y) == y)

    def _standard(self, latent: np.ndarray) -> np.ndarray:
        """The standard Gaussian's value at one latent value for each row."""
        return self._scores(latent[:, None])[:, 0] - self.offsets

    def _scores(self, latent: np.ndarray) -> np.ndarray:
        (centre, spread, shift, stretch, widening), lines = self.placement, self.transformation
        scores = lines.of_residual((latent - centre) / spread)
        if lines.of_value is not None:
            scores += lines.of_value((latent - shift) / stretch) / widening
        return scores

    def _slope(self, y: np.ndarray) -> np.ndarray:
        (centre, spread, shift, stretch, widening), lines = self.placement, self.transformation
        slopes = lines.of_residual.slope((y[:, None] - centre) / spread) / spread
        if lines.of_value is not None:
            slopes += lines.of_value.slope((y[:, None] - shift) / stretch) / (stretch * widening)
        return slopes[:, 0]

    def _knots(self) -> np.ndarray:
        """For each row, the latent values at which its score bends, in order."""
        (centre, spread, shift, stretch, _), lines = self.placement, self.transformation
        knots = centre + spread * np.concatenate([[-_FAR], lines.of_residual.knots, [_FAR]])
        if lines.of_value is None:
            return knots
        return np.sort(np.hstack([knots, shift + stretch * lines.of_value.knots]), axis=1)

    def _pieces(self) -> _Pieces:
        """The observed target, less its mean."""
        support, knots = self.support, self._knots()
        half = 0.5 * support.whole
        if support.whole:
            knots = np.floor(knots - 0.5) + 0.5 + (knots > self.means[:, None])
            first = np.maximum(np.round(self.means[:, None]) - _UNITS // 2, support.low) + 0.5
            knots = np.sort(np.hstack([knots, first + np.arange(_UNITS)]), axis=1)
        knots = np.clip(knots, support.low + half, support.high - half)
        scores, knots = self._scores(knots), knots - self.means[:, None]
        widths, rises = np.diff(knots), np.diff(scores)
        # Rounding makes a piece that is one unit wide flat, and hardly moves a wider one's mean.
        slopes = np.where(widths > 3 * half, widths, 0) / np.maximum(rises, 1e-9)
        middles = knots[:, :-1] + widths / 2 - slopes * (scores[:, :-1] + rises / 2)
        return _Pieces(
            np.pad(scores, [(0, 0), (1, 1)], constant_values=(-np.inf, np.inf)),
            np.hstack([knots[:, :1] - half, middles, knots[:, -1:] + half]),
            np.pad(slopes, [(0, 0), (1, 1)]),
        )

    @cached_property
    def offsets(self) -> np.ndarray:
        offsets = np.empty(len(self))
        for rows, block in self._blocks():
            offsets[rows] = block._solved()
        return offsets

    def _solved(self) -> np.ndarray:
        """The offsets, by Newton's method within a bracket that shrinks."""
        pieces, rows = self._pieces(), np.arange(len(self))
        low, high = pieces.scores[:, 1] - _LARGEST_SCORE, pieces.scores[:, -2] + _LARGEST_SCORE
        offsets = self._scores(self.means[:, None])[:, 0]
        above, below = self.means - self.support.low, self.support.high - self.means
        for _ in range(_MOST_STEPS):
            now = offsets[rows]
            error, slope = pieces.at(rows).moments(now)
            low[rows] = np.where(error < 0, now, low[rows])
            high[rows] = np.where(error < 0, high[rows], now)
            with np.errstate(all="ignore"):
                # The distance from a near bound is about exponential in the offset.
                ratio = error / np.where(above < below, above, -below)[rows]
                step = error / slope * np.where(ratio == 0, 1, np.log1p(ratio) * (1 + 1 / ratio))
            inside = (low[rows] <= now - step) & (now - step <= high[rows])
            offsets[rows] = np.where(inside, now - step, (low + high)[rows] / 2)
            if not len(rows := rows[abs(offsets[rows] - now) > _TOLERANCE]):
                break
        return offsets

    def _blocks(self, levels: int = 0) -> list[tuple[slice, "TransformedNormal"]]:
        step = _BLOCK // max(levels, _ROW_ENTRIES) + 1
        return [
            (rows, replace(self, means=self.means[rows], placement=self.placement.at(rows)))
            for rows in (slice(start, start + step) for start in range(0, len(self), step))
        ]


def log_normal_mass(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """log(Φ(high) − Φ(low)), from whichever tail keeps its digits."""
    from scipy.special import log_ndtr

    with np.errstate(divide="ignore", invalid="ignore"):
        near, far = log_ndtr(np.minimum(high, -low)), log_ndtr(np.minimum(low, -high))
        return near + np.log(-np.expm1(far - near))


def _interpolated(x: np.ndarray, knots: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """Each row's broken line at that row's `x`."""
    index = np.zeros(x.shape, np.uint8)
    for column in knots.T[1:-1]:
        index += column[:, None] <= x
    first = index + np.arange(len(x))[:, None] * knots.shape[1]
    left, right, bottom, top = (own.take(first + end) for own in (knots, heights) for end in (0, 1))
    return bottom + np.clip((x - left) / np.maximum(right - left, 1e-300), 0, 1) * (top - bottom)
