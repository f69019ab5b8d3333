"""The n-grams that a model knows, as hashes: choosing them, and finding them in texts."""

import unicodedata
import zlib
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from natfit.kernels import engine_ngrams
from natfit.kernels.threads import map_threads
from natfit.model.operators import Sparse
from natfit.schema import stored

FEWEST_TEXTS = 3  # A weight for an n-gram of fewer would tell what one row said.
STOCK_PHRASE = 10  # A text in so many rows is no one row's, and needs no others beside it.
MOST_NGRAMS = 1 << 17  # The commonest. Each has a weight for every output or first-layer unit.
# These two were compared by held-out log loss on five columns of titles, remarks and reviews.
_RARITY_POWER = 0.5  # Of the inverse document frequency. At 1, rare n-grams count for too much.
_RUN_SIZE = 0.3  # A word has about five times as many runs as tokens, and they would drown them.
_PIECE = 1 << 18  # Characters hashed at a time. They take 32 bytes each, and fit a cache.
_TEXT_BITS = np.uint64(19)  # They number the texts of a piece, of which each has two spaces.


def tidied(text: str | None) -> str:
    """With a space at each end and between words, and one spelling of each accented letter."""
    return f" {' '.join(unicodedata.normalize('NFC', text or '').split())} "


def in_sample(text: str, share: float) -> bool:
    """The same for a text wherever it lies, so that its copies are all in or all out."""
    return zlib.crc32(text.encode(errors="surrogatepass")) < share * 2**32


@stored("ngrams", "hashes sizes norm")
@dataclass(frozen=True, eq=False)
class NGrams:
    """Sorted 32-bit `hashes`, and the relative `sizes` of their features.

    Every row has the length `norm`, at which a typical entry is 1.
    """

    hashes: np.ndarray
    sizes: np.ndarray
    norm: float

    def __post_init__(self) -> None:
        # The kernel trusts these, and they may come from a damaged file.
        if self.hashes.dtype != np.uint32 or not self.hashes.shape == self.sizes.shape == (
            len(self),
        ):
            raise ValueError("the n-grams' hashes and sizes do not match")

    def __len__(self) -> int:
        return len(self.hashes)

    @classmethod
    def common_in(cls, copies: Counter[str]) -> "NGrams":
        """From the number of rows that hold each tidied text. Copies of a text count as one."""
        hashes, counts = _counted(list(copies))
        stock = _counted([text for text, rows in copies.items() if rows >= STOCK_PHRASE])[0]
        common = np.flatnonzero((counts >= FEWEST_TEXTS) | np.isin(hashes, stock))
        common = common[np.argsort(-counts[common], kind="stable")[:MOST_NGRAMS]]
        upper = (hashes[common] >> np.uint64(32)).astype(np.uint32)
        upper, first = np.unique(upper, return_index=True)
        hashes, counts = hashes[common[first]], counts[common[first]]
        sizes = (1 + np.log(len(copies) / counts)) ** _RARITY_POWER
        sizes[hashes >= engine_ngrams.RUN_BIT] *= _RUN_SIZE
        norm = np.sqrt(max(counts.sum() / max(len(copies), 1), 1))
        return cls(upper, sizes.astype(np.float16), float(norm))

    def features(self, texts: Sequence[str]) -> Sparse:
        """A row for each tidied text. An unknown n-gram counts for nothing."""
        pieces = list(map_threads(self._piece, _pieces(texts)))
        lengths, columns, values = map(np.concatenate, zip(*pieces, strict=True))
        return Sparse(np.cumulative_sum(lengths, include_initial=True), columns, values, len(self))

    def _piece(self, texts: Sequence[str]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        starts, hashes = _hashed(texts)
        columns, values = np.empty(len(hashes), np.int32), np.empty(len(hashes), np.float32)
        seen, norm = np.full(len(self), -1, np.int32), float(self.norm)
        engine_ngrams.look_up(hashes, starts, *self._tables, norm, seen, columns, values)
        return np.diff(starts), columns[: starts[-1]].copy(), values[: starts[-1]].copy()

    @cached_property
    def _tables(self) -> tuple[np.ndarray, np.ndarray, np.uint32, np.ndarray]:
        """With an index by leading bits, which leaves less than one hash to compare with."""
        bits = len(self).bit_length() + 1
        shift = np.uint32(32 - bits)
        slots = np.bincount(self.hashes >> shift, minlength=1 << bits)
        index = np.cumulative_sum(slots, dtype=np.int32, include_initial=True)
        return np.array(self.hashes), index, shift, self.sizes.astype(np.float32)


def _pieces(texts: Sequence[str]) -> list[Sequence[str]]:
    """One at least, even of no texts."""
    cuts = np.flatnonzero(np.diff(_edges(texts)[:-1] // _PIECE)) + 1
    return [texts[first:last] for first, last in pairwise([0, *cuts.tolist(), len(texts)])]


def _edges(texts: Iterable[str]) -> np.ndarray:
    return np.cumulative_sum(np.fromiter(map(len, texts), np.int64), include_initial=True)


def _hashed(texts: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Where each text's hashes start, and the hashes."""
    codes = np.frombuffer("".join(texts).encode("utf-32-le", "surrogatepass"), "<u4")
    starts = np.empty(len(texts) + 1, np.int64)
    hashes = np.empty(engine_ngrams.MOST_PER_CHARACTER * len(codes), np.uint64)
    engine_ngrams.hash_ngrams(codes, _edges(texts), starts, hashes)
    return starts, hashes[: starts[-1]]


def _counted(texts: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """The distinct hashes, with their lowest bits cleared, and how many texts have each."""
    pieces = map_threads(_counted_in_piece, _pieces(texts))
    hashes, counts = map(np.concatenate, zip(*pieces, strict=True))
    hashes, which = np.unique(hashes, return_inverse=True)
    return hashes, np.bincount(which, counts)


def _counted_in_piece(texts: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    starts, hashes = _hashed(texts)
    owners = np.repeat(np.arange(len(texts), dtype=np.uint64), np.diff(starts))
    pairs = np.unique_counts(hashes >> _TEXT_BITS << _TEXT_BITS | owners).values
    return np.unique(pairs >> _TEXT_BITS << _TEXT_BITS, return_counts=True)
