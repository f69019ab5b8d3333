"""The kinds of network that the Auto models blend."""

from natfit.training.dataset import Dataset
from natfit.training.design import Recipe

SCOUT = Recipe((32, 32), effort=0.4, all_rows=False)
NOISE = Recipe((32,), effort=0.5, all_rows=False)


def recipes_for(dataset: Dataset) -> list[Recipe]:
    return [Recipe((128, 128)), Recipe((64, 64), "relu", bins=16)]
