"""Labels that need no reading: each is text, and is its own level, whatever the others are.

Reading a column takes a hundred calls of Polars, which is long beside a small fit.
"""

import re
from collections.abc import Iterable

from natfit.cells import dates, numbers, words

_TIDY = re.compile(r"[A-Za-z](?:[ -~]*[!-~])?")  # ASCII that begins with a letter.
_DIGIT = re.compile("[0-9]")
_VALUE_OPENING = re.compile(f"{numbers.ASCII_CURRENCY}|(?i:{dates.OPENING_WORD})")


def are_plain(cells: Iterable[str | None]) -> bool:
    """It errs only toward False."""
    return all(cell is None or _is_plain(cell) for cell in cells)


def _is_plain(cell: str) -> bool:
    if not _TIDY.fullmatch(cell) or words.is_special(cell):
        return False
    return not (_DIGIT.search(cell) and _VALUE_OPENING.match(cell))
