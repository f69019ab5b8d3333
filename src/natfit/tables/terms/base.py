"""The Term seam: turning some of a frame's columns into features, and the prior over them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, TypeAlias

import numpy as np

from natfit.model.operators import Sparse
from natfit.tables.columns import Column
from natfit.tables.inputs import Vector

TERMS: dict[str, type["Term"]] = {}

# gather(function, *columns) gives function(weights, *cells) for each part of the training rows.
Gather: TypeAlias = Callable[..., list[Any]]


class OwnPrior(NamedTuple):
    """A prior whose strength the evidence finds, apart from the weight decay.

    `features` are places among a term's numbers and then its sparse features. Those in one row are
    correlated, and every row has the same covariance. `precisions` are their relative strengths.
    """

    features: np.ndarray
    precisions: Any = 1.0
    by_level: bool = False  # Whether each row of X has just one of the rows of `features`.


@dataclass(frozen=True)
class Term:
    """It gives numbers, sparse features or both. A subclass registers under `name`.

    Models standardise the numbers, and flag their gaps. Sparse features are not centred. A subclass
    is a dataclass, and needs `@stored` to be saved.
    """

    columns: tuple[Column, ...]

    # Whether each row has exactly one of its sparse features, as with a text column's levels.
    is_factor: ClassVar[bool] = False
    # Whether its sparse features are hashes. No summary lists them, and they share a weight decay.
    is_hashed: ClassVar[bool] = False

    def __init_subclass__(cls, name: str | None = None) -> None:
        if name is not None:
            TERMS[name] = cls

    @classmethod
    def proposals(cls, columns: Sequence[Column], gather: Gather) -> Sequence["Term"]:
        """The terms of this kind that a model of these columns should have, unasked."""
        return []

    @property
    def number_names(self) -> Sequence[str]:
        return ()

    @property
    def sparse_names(self) -> Sequence[str]:
        return ()

    @property
    def sparse_count(self) -> int:
        """A term with very many may count them without naming them."""
        return len(self.sparse_names)

    @property
    def periods(self) -> Sequence[float]:
        """For each number, the days in which it repeats: infinite for a trend, 0 for no date."""
        return [0] * len(self.number_names)

    @property
    def precisions(self) -> Any:
        """A linear model's prior precision for its numbers and then its sparse features, over λ.

        One number serves for them all, and 0 is a flat prior.
        """
        return 1.0

    def own_priors(self, optional: bool) -> Sequence[OwnPrior]:
        """They replace the weight decay in a linear model. `optional` ones only suit a default."""
        return ()

    def numbers(self, *cells: Vector) -> Sequence[np.ndarray]:
        """From the cells of each of `columns`, an array for each of `number_names`."""
        return ()

    def offsets(self, *cells: Vector) -> np.ndarray | None:
        """What it adds to each row's output with no weight, if anything."""
        return None

    def sparse(self, *cells: Vector) -> Sparse | np.ndarray:
        """The sparse features. For indicators, it may be the one that each row has, or −1."""
        raise NotImplementedError(f"{type(self).__name__} has sparse_names but no sparse method")
