"""Evaluating several piecewise cubics that share their breaks."""

import numpy as np

from natfit.kernels.jit import loop

_BUCKETS = 2048  # Over the breaks' range. With ten to a piece, a search seldom takes a step.


def cubics(values: np.ndarray, breaks: np.ndarray, pieces: np.ndarray, out: np.ndarray) -> None:
    """`pieces` is (pieces, 4, curves), highest power first, and `out` is (curves, values).

    The first and last pieces go on for ever. A gap stays a gap.
    """
    _cubics(values, breaks, pieces, np.empty(_BUCKETS, np.intp), out)


@loop
def _cubics(
    values: np.ndarray, breaks: np.ndarray, pieces: np.ndarray, firsts: np.ndarray, out: np.ndarray
) -> None:
    piece, last, density = 0, len(pieces) - 1, _BUCKETS / (breaks[-1] - breaks[0])
    for bucket in range(_BUCKETS):
        while piece < last and breaks[piece + 1] <= breaks[0] + bucket / density:
            piece += 1
        firsts[bucket] = piece
    for row, value in enumerate(values):
        place = (value - breaks[0]) * density
        piece = firsts[int(min(place, _BUCKETS - 1))] if place > 0 else 0
        while piece < last and breaks[piece + 1] <= value:
            piece += 1
        x, own = value - breaks[piece], pieces[piece]
        for at in range(len(out)):
            out[at, row] = ((own[0, at] * x + own[1, at]) * x + own[2, at]) * x + own[3, at]
