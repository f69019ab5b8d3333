"""Inducing points that stand for several rows each."""

import numpy as np

_POWER_STEPS = 3  # Toward a group's widest direction, which need not be exact.


def group_means(points: np.ndarray, least: int, most: int) -> np.ndarray:
    """The means of up to `most` groups of near points, with `least` distinct ones or more in each.

    Copies count once, since the mean of five copies of a row is that row.
    """
    points = np.unique(points, axis=0)
    count = min(len(points) // least, most)
    if count in (0, len(points)):
        return points[:count]
    means, pending = [], [(points, count)]
    while pending:
        group, count = pending.pop()
        mean = group.mean(axis=0)
        if count == 1:
            means.append(mean)
            continue
        ordered, half = group[np.argsort(_along_widest(group - mean))], count // 2
        cut = len(group) * half // count
        pending += [(ordered[:cut], half), (ordered[cut:], count - half)]
    return np.array(means)


def _along_widest(centred: np.ndarray) -> np.ndarray:
    positions = centred @ centred[np.vecdot(centred, centred).argmax()]
    for _ in range(_POWER_STEPS - 1):
        positions = centred @ (positions / (abs(positions).max() + 1e-30) @ centred)
    return positions
