"""Columns that should not be learned from: identifiers, and those that give the target away."""

import re

import numpy as np
import polars as pl

from natfit.cells.batch import by_turns
from natfit.cells.names import words_of

_THINGS = (
    "row|line|record|obs|observation|case|entry|serial|order|invoice|account|ticket|customer|"
    "client|user|member|employee|student|patient|subject|participant|respondent|sample|person|item"
)
_ID_NAME = re.compile(
    r"|unnamed \d+"  # No name at all, and what pandas calls such a column.
    r"|(?:.* )?(?:id|uid|uuid|guid|key)|id .*|.* (?:no|nr)"
    rf"|(?:{_THINGS}) ?(?:id|no|nr|num|number|code|name)"
)
# These may also name a quantity, so their values must rise or leave no number out.
_COUNTER_NAME = re.compile(rf"{_THINGS}|index|idx|number|num|no|nr|1")  # R writes `...1`.
_NEARLY_ALL = 0.9  # Copied records repeat their identifier.
_ALL_BUT_CHANCE = 0.99  # Text with no telling name must be more surely unique.
_FEWEST_COUNTED = 10  # Fewer rows may count up by chance.
_ROWS_PROBED = 1000
_ROWS_COMPARED, _ROWS_DRAWN = 4000, 100_000  # The first are chosen among the second, by class.
_MOSTLY_TIED = 0.9  # With more ties between neighbours than this, numbers are taken as levels.
# A giveaway sorts most of the rows beside neighbours whose targets differ far less than by chance.
_MOST_ROWS, _SHARE_OF_CHANCE = 0.7, 0.01
_FEWEST_ROWS = 20
_HASH_SURPLUS = 12  # The bits of a hash that a float cannot hold.


def as_codes(cells: pl.Series) -> np.ndarray:
    """A number for each cell, equal where the cells are, and NaN for a gap. Numbers stay."""
    if cells.dtype == pl.String or cells.dtype.is_numeric():
        numbers = cells.cast(pl.Float64, strict=False)
        if numbers.null_count() == cells.null_count():
            return numbers.to_numpy()
    return np.where(cells.is_null(), np.nan, cells.hash().to_numpy() >> _HASH_SURPLUS)


def is_whole(values: pl.Series) -> bool:
    return values.dtype.is_float() and bool((values == values.round()).all())


def counts_rows(values: pl.Series) -> bool:
    """Whether the values run 0, 1, 2… or 1, 2, 3… down the file."""
    if not values.dtype.is_float() or values.null_count() or values[0] not in (0, 1):
        return False
    return len(values) >= _FEWEST_COUNTED and bool((values.diff() == 1).all())


def is_identifier(name: str, values: pl.Series) -> bool:
    """Text that hardly repeats teaches nothing. Numbers need a telling name too, or none."""
    words = words_of(name)
    if words in ("rownames", "row names"):  # R's, which may be of any kind.
        return True
    named = bool(_ID_NAME.fullmatch(words))
    if values.dtype == pl.String:
        if named:
            return _hardly_repeats(values, _NEARLY_ALL)
        return values.count() >= _FEWEST_ROWS and _hardly_repeats(values, _ALL_BUT_CHANCE)
    if not (named or _COUNTER_NAME.fullmatch(words)) or not is_whole(values):
        return False
    if not name and (values.diff() > 0).sum() >= _NEARLY_ALL * len(values):
        return True  # The index of frames that were joined starts again with each.
    runs_on = (values.diff() > 0).all() or (values.sort().diff() <= 1).all()
    return _hardly_repeats(values, _NEARLY_ALL) and bool(named or runs_on)


def _hardly_repeats(values: pl.Series, share: float) -> bool:
    filled = values.drop_nulls()
    top = filled.head(_ROWS_PROBED)  # For a quick no.
    return top.n_unique() >= share / 2 * len(top) and filled.n_unique() >= share * len(filled)


def giveaways(features: dict[str, pl.Series], target: pl.Series, classify: bool) -> list[str]:
    """The columns that on their own all but determine the target.

    With the rows sorted by such a column, neighbours have almost the same target.
    """
    rows = _compared_rows(target, classify)
    ranks = target.gather(rows).rank("dense" if classify else "average").to_numpy().astype(float)
    by_chance = _differences(ranks, classify).mean() if len(rows) >= _FEWEST_ROWS else 0
    if by_chance * len(rows) < _FEWEST_ROWS / 2:  # So few rare rows could sit together by luck.
        return []
    found = []
    for name, values in features.items():
        # A gap is a value too, since it may be what tells.
        codes = values.gather(rows).rank("dense").fill_null(0).to_numpy()
        order = np.argsort(codes, kind="stable")
        differences = _differences(ranks[order], classify)
        tied = codes[order[1:]] == codes[order[:-1]]
        if values.dtype == pl.String or tied.mean() > _MOSTLY_TIED:
            differences = differences[tied]
        elif classify:  # One step from each class to the next cannot be avoided.
            differences = np.sort(differences)[: 1 - int(ranks.max())]
        is_broad = len(differences) > _MOST_ROWS * len(rows)
        if is_broad and differences.mean() < _SHARE_OF_CHANCE * by_chance:
            found.append(name)
    return found


def _compared_rows(target: pl.Series, classify: bool) -> np.ndarray:
    """Rows in random order, among which a rare class has its say."""
    rng = np.random.default_rng(0)
    rows = rng.choice(len(target), min(len(target), _ROWS_DRAWN), replace=False)
    if not classify:
        return rows[:_ROWS_COMPARED]
    return rng.permutation(rows[by_turns(target.gather(rows))[:_ROWS_COMPARED]])


def _differences(ranks: np.ndarray, classify: bool) -> np.ndarray:
    steps = np.diff(ranks)
    return (steps != 0).astype(float) if classify else steps**2
