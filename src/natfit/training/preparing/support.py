"""What a target's own values show about the values that it can take."""

import math

import numpy as np

from natfit.data.shards import Shards
from natfit.distributions.support import Support
from natfit.training.preparing.examples import Examples

_FEWEST_ROWS = 20  # Fewer could all be whole, or positive, by chance.
_LARGEST_WHOLE = 1e11  # Beyond it, standardising could lose the units digit.
# An extreme value is a bound if so many rows have it, and if its fall in frequency from the next
# value, carried one step on, would have put so many rows beyond it.
_FEWEST_AT_BOUND, _FEWEST_MISSING = 5, 10
_FEWEST_AT_ATOM, _ATOM_SHARE = 10, 0.05  # Of the rows, for a value between the bounds.
_MANY_VALUES = 20  # With more, it is no chance that every value repeats: the rows are copies.
_ATOM_WIDTH = 1e-7  # Of the range: too narrow to hold other values, and wide enough to resolve.


def support_of(examples: Shards[Examples]) -> Support:
    """A bound rules values out for good, so it takes clear evidence."""
    tallies = examples.gather(_tally)
    values, where = np.unique(np.concatenate([own for own, _ in tallies]), return_inverse=True)
    counts = np.bincount(where, np.concatenate([own for _, own in tallies]))
    if counts.sum() < _FEWEST_ROWS or len(values) < 2:
        return Support()
    counts = counts / (counts.min() if len(values) > _MANY_VALUES else 1)
    first, last = float(values[0]), float(values[-1])
    whole = bool((values == np.round(values)).all() and max(-first, last) < _LARGEST_WHOLE)
    heaped = counts >= max(_FEWEST_AT_ATOM, _ATOM_SHARE * counts.sum())
    floor, cap = _is_bound(*counts[:2]), _is_bound(*counts[:-3:-1])
    heaped[[0, -1]] |= [floor, cap]
    # Values that stay farther from zero than they range say nothing about it.
    near_zero = 0 <= first <= last - first
    return Support(
        low=first if floor else 0.0 if near_zero else -math.inf,
        high=last if cap else math.inf,
        whole=whole,
        atoms=tuple(values[heaped].tolist()),
        half_width=0.5 if whole else _ATOM_WIDTH * (last - first),
    )


def _tally(part: Examples) -> tuple[np.ndarray, np.ndarray]:
    y = np.asarray(part.y, np.float64)[:, 0]
    return np.unique(y if part.weights is None else y[part.weights > 0], return_counts=True)


def _is_bound(at_end: float, next_to_it: float) -> bool:
    return bool(at_end >= _FEWEST_AT_BOUND and at_end**2 / next_to_it >= _FEWEST_MISSING)
