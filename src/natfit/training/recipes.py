"""The kinds of network that the Auto models blend. Each is good where the others are weak."""

import math
from dataclasses import replace

from natfit.posterior.network_prior import Shrinkage
from natfit.training.dataset import Dataset
from natfit.training.design import Recipe

# For smooth functions of many columns at once, and for trends that go on past the data.
SMOOTH = Recipe((128, 128), weight_decay=Shrinkage(strength=0.4, first=0.3), boldness=1.3)
# For thresholds and sharp interactions. As a tree does, it levels off outside the bulk of the data.
SHARP = Recipe(
    (64, 64),
    "relu",
    Shrinkage(strength=0.4, contrast=1.3, first=2, reach=10),
    bins=24,
    clip=0.5,
    boldness=1.8,
)
# For a few columns that matter among many that do not.
SELECTIVE = Recipe(
    (32, 32),
    "relu",
    Shrinkage(strength=0.5, contrast=2.5, first=15, reach=10),
    bins=6,
    clip=1.0,
    boldness=0.75,
)
# Quick ones, to choose the target's transform and to learn the noise.
SCOUT = Recipe((32, 32), effort=0.4, all_rows=False)
NOISE = Recipe((32,), weight_decay=Shrinkage(first=5), clip=2.0, effort=0.5, all_rows=False)

_MOST_RAMPS = 400
_WIDE = 5000  # With this many inputs, the first layer is nearly all of the cost.


def recipes_for(dataset: Dataset) -> list[Recipe]:
    statistics = dataset.statistics
    numbers = int(statistics.numbers.varies.sum())
    if numbers + len(statistics.filled) > _WIDE:
        return [replace(SMOOTH, hidden=(32, 32), effort=0.5)]
    room = min(_MOST_RAMPS // max(numbers, 1), round(math.sqrt(len(dataset.used))))
    bins = [min(recipe.bins, room) if room >= 3 else 0 for recipe in (SHARP, SELECTIVE)]
    return [replace(SHARP, bins=bins[0]), SMOOTH, replace(SELECTIVE, bins=bins[1])]
