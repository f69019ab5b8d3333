"""A column of free text, as its hashed n-grams or as a linear model's scores for them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from natfit.model.operators import Sparse
from natfit.schema import stored
from natfit.tables.columns import Column
from natfit.tables.inputs import Vector
from natfit.tables.ngrams import NGrams, in_sample, tidied
from natfit.tables.terms.base import Gather, Term
from natfit.tables.values import distinct, level_names

# The n-grams are chosen from about so many characters. More would find few that are common enough.
_SAMPLED_CHARACTERS = 1 << 24
# A whole text's prior variance, beside one standardised number's at the same weight decay. It is a
# round figure from the best weight decays of five columns of text.
_PRIOR_VARIANCE = 10


@stored("text_term", "columns ngrams")
@dataclass(frozen=True)
class Text(Term, name="text"):
    ngrams: NGrams

    is_hashed = True

    @classmethod
    def proposals(cls, columns: Sequence[Column], gather: Gather) -> Sequence[Term]:
        terms = (cls.of(column, gather) for column in columns if column.is_free_text)
        return [term for term in terms if len(term.ngrams)]

    @classmethod
    def of(cls, column: Column, gather: Gather) -> "Text":
        share = _SAMPLED_CHARACTERS / max(sum(gather(_characters, column)), 1)
        copies: Counter[str] = Counter()
        for own in gather(partial(_copies, column, share), column):
            copies.update(own)
        return cls((column,), NGrams.common_in(copies))

    @property
    def sparse_count(self) -> int:
        return len(self.ngrams)

    @property
    def sparse_names(self) -> Sequence[str]:
        name = self.columns[0].name
        return [f"{name} #{own:08x}" for own in self.ngrams.hashes.tolist()]

    @property
    def precisions(self) -> float:
        return self.ngrams.norm**2 / _PRIOR_VARIANCE

    def sparse(self, *cells: Vector) -> Sparse:
        texts, codes = _texts(self.columns[0], *cells)
        return self.ngrams.features(texts).take(codes)


@stored("text_scores_term", "columns ngrams weights")
@dataclass(frozen=True, eq=False)
class TextScores(Term):
    """`weights` has a row for each n-gram, and a column for each score."""

    ngrams: NGrams
    weights: np.ndarray

    @property
    def number_names(self) -> Sequence[str]:
        return [f"{self.columns[0].name} (score {at})" for at in range(self.weights.shape[1])]

    @cached_property
    def matrix(self) -> np.ndarray:
        return self.weights.astype(np.float32)

    def numbers(self, *cells: Vector) -> Sequence[np.ndarray]:
        texts, codes = _texts(self.columns[0], *cells)
        return list(self.ngrams.features(texts).product(self.matrix)[codes].T)


def _texts(column: Column, cells: Vector) -> tuple[list[str], np.ndarray]:
    """The distinct cells, tidied, and each row's index among them. A gap is an empty text."""
    names, codes = column.names(cells)
    return list(map(tidied, names)), codes % len(names)


def _characters(weights: np.ndarray | None, cells: Vector) -> int:
    return sum(map(len, level_names(distinct(cells).values)))


def _copies(
    column: Column, share: float, weights: np.ndarray | None, cells: Vector
) -> Counter[str]:
    """How many rows that have weight hold each text in the sample."""
    texts, codes = _texts(column, cells)
    rows = np.bincount(codes if weights is None else codes[weights > 0], minlength=len(texts))
    copies: Counter[str] = Counter()
    for text, count in zip(texts, rows.tolist(), strict=True):
        if count and (share >= 1 or in_sample(text, share)):
            copies[text] += count
    return copies
