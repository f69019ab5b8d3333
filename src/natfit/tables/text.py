"""A frame's text cells, read by the code that reads a file's. Importing this imports Polars."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from natfit.cells import numbers, values, words
from natfit.cells.batch import Cells, tidy
from natfit.cells.hints import Style
from natfit.cells.inference import infer
from natfit.cells.plain import are_plain
from natfit.cells.spelling import Spelling

Counts = Counter[str | None]  # The weight of the rows that hold each text. None is a gap.

# A column is judged on its distinct cells, repeated in proportion to about so many rows. The
# shares that decide its kind are twentieths, so more rows would only take longer.
_ROWS_JUDGED = 5000


def shared_style(columns: Sequence[Counts]) -> Style:
    """A frame's spelling, as far as these of its columns show it."""
    if all(map(are_plain, columns)):
        return Style()
    return Style(decimal=numbers.shared_decimal(map(_distinct, columns)))


def learn(name: str, counts: Counts, style: Style, as_levels: bool) -> tuple[Spelling, Counts]:
    """A column's spelling and, if that is text, its counts under the names of its levels."""
    if are_plain(counts):
        return Spelling(name, "text"), counts
    cells = _distinct(counts)
    weights = np.array([counts[cell] for cell in cells.to_list()])
    repeats = np.ceil(weights * min(1, _ROWS_JUDGED / weights.sum())).astype(np.intp)
    sample = _cells(name, cells.gather(np.repeat(np.arange(len(cells)), repeats)))
    read, spelling = infer(sample, style, "text" if as_levels else None)
    if not read.count() and not as_levels:
        return Spelling(name, "empty"), Counts()
    if spelling.flag and not as_levels:
        return replace(spelling, kind="number"), Counts()
    levels = Counts({None: counts[None]} if None in counts else {})
    if spelling.kind == "text":
        for level, weight in zip(read.gather(np.cumsum(repeats) - 1), weights, strict=True):
            levels[level] += weight
    return spelling, levels


def are_whole_numbers(counts: Counts) -> bool:
    """Whether every cell is plain digits. A reader would have made numbers of those unless asked.

    One word such as "?" or "NA" is enough to explain why they are text.
    """
    if any(cell and cell[0].isalpha() for cell in counts):
        return False
    return bool(tidy(_distinct(counts)).str.contains("^(?:[-+]?[0-9]+)?$").all())


def are_addresses(cells: Iterable[str | None]) -> bool:
    return words.are_addresses(_distinct(cells))


def is_free_text(counts: Counts) -> bool:
    return words.is_free_text(_distinct(counts), round(counts.total() - counts[None]))


def read(cells: list[str], rows: np.ndarray, spelling: Spelling) -> np.ndarray:
    """Cells as the numbers or dates that a model's column holds. `rows` are for messages."""
    own, spelling = _cells(spelling.name, cells, rows), replace(spelling, trained=True)
    return values.read(own, spelling, Style())[0].to_numpy()


def respelled(cells: list[str], spelling: Spelling, levels: words.Levels) -> list[str | None]:
    """Each cell as the known level that it stands for, or None for a gap, or else tidied."""
    if not spelling.missing and are_plain(cells):
        return list(map(levels.match, cells))
    return values.read_levels(_cells(spelling.name, cells), spelling, levels)[0].to_list()


def _distinct(cells: Iterable[str | None]) -> pl.Series:
    # Sorted, so that the order in which partitions or libraries met them changes nothing.
    return pl.Series([cell for cell in cells if cell is not None], dtype=pl.String).sort()


def _cells(name: str, cells: list[str] | pl.Series, rows: np.ndarray | None = None) -> Cells:
    numbered = pl.repeat(None, len(cells), eager=True) if rows is None else pl.Series(rows)
    return Cells(name, pl.Series(cells, dtype=pl.String), numbered, in_frame=True)
