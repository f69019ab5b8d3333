"""Headers of several rows, in which a name stands over a group of columns.

pandas repeats that name for each of them. A sheet's merged cells hold it once, and then blanks.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate

Rows = Sequence[Sequence[str]]  # of one length, with no spaces around a cell
_NUMBER_OR_DATE = re.compile(r"\W*\d[\W\deE]*")
_ROWS_AHEAD = 5  # Enough to see past further levels and a gap or two, to the data.


def is_number(cell: str) -> bool:
    return bool(_NUMBER_OR_DATE.fullmatch(cell))


def stack_around(rows: Rows, index: int) -> range:
    """The rows that form one header with this row. Most often it is alone."""
    first = last = index
    while first and _is_upper_level(rows, first - 1):
        first -= 1
    while _is_upper_level(rows, last):
        last += 1
    return range(first, last + 1 + (first < last and _names_index(rows, last + 1, rows[first])))


def names_by_column(stack: Rows) -> list[list[str]]:
    """Each column's names, from the top down."""
    if len(stack) > 2 and _names_index(stack, len(stack) - 1, stack[0]):
        beside = zip(stack[-1], names_by_column(stack[:-1]), strict=True)
        return [[index_name] if index_name else names for index_name, names in beside]
    continued = map(_continued, stack[:-1])
    pairs = zip(zip(*continued, stack[-1], strict=True), zip(*stack, strict=True), strict=True)
    return [list(dict.fromkeys(filter(None, full if full[-1] else own))) for full, own in pairs]


def one_name_each(columns: list[list[str]], is_wanted: Callable[[str], bool]) -> list[str]:
    """The lowest names if those are distinct, or else all joined, unless one of them is wanted."""
    lowest = [names[-1] for names in columns if names]
    are_distinct = len(set(lowest)) == len(lowest)
    uses = Counter(name for names in columns for name in names)

    def choose(names: list[str]) -> str:
        joined = " ".join(names)
        spellings = (joined, *(name for name in reversed(names) if uses[name] == 1))
        return next(filter(is_wanted, spellings), names[-1] if names and are_distinct else joined)

    return list(map(choose, columns))


def _is_upper_level(rows: Rows, index: int) -> bool:
    """Whether the next row divides this row's groups of columns, and so is no row of data."""
    if index + 2 >= len(rows) or not any(upper := rows[index]) or any(map(is_number, upper[:1])):
        return False
    lower, data = rows[index + 1], rows[index + 2 : index + 2 + _ROWS_AHEAD]
    has_index_names = _names_index(rows, index + 2, upper)
    if has_index_names and not lower[0] and any(lower):
        return True
    groups = _continued(upper)
    divided = {
        at
        for at in range(1, len(upper))
        if groups[at] == groups[at - 1] != "" and lower[at] not in ("", lower[at - 1])
    }
    start = upper.index(next(filter(None, upper)))
    is_title = len({*upper} - {""}) == 1 and not any(any(row[:start]) for row in (lower, *data))
    if not divided or is_title or upper[start].startswith("#"):
        return False
    if not any(map(is_number, lower)):
        return any(is_number(row[at]) for row in data for at in divided)
    # Numbers, such as years, are names only if the columns outside the groups leave room for them.
    alone = [at for at in range(len(upper)) if not {at, at + 1} & divided]
    has_room = bool(alone) and all(lower[at] in ("", upper[at]) for at in alone)
    return not any(map(is_number, upper)) and (has_index_names or has_room)


def _continued(row: Sequence[str]) -> list[str]:
    """Each blank as the name on its left."""
    names: Iterable[str] = accumulate(row, lambda left, cell: cell or left, initial="")
    return list(names)[1:]


def _names_index(rows: Rows, index: int, top: Sequence[str]) -> bool:
    """Whether it is the row in which pandas names its index, under a blank corner of `top`."""
    names = list(filter(None, rows[index])) if index < len(rows) else []
    is_in_corner = bool(names) and all(rows[index][: len(names)]) and not any(top[: len(names)])
    return is_in_corner and not any(map(is_number, names))
