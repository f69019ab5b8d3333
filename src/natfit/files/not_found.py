"""Why a file seems to lack a column that was asked for."""

import difflib
import re

from natfit.cells.names import listed, quoted
from natfit.files.header import Grid, column_key
from natfit.files.stacked import is_number

_LEAST_LIKENESS = 0.8  # One slip in a name of five letters.
_NAMES_SHOWN = 12


def why_not_found(name: str, names: list[str], grid: Grid) -> str:
    """The message, with the likeliest cause."""
    problem, key = f"no column is called {quoted(name)}", column_key(name)
    by_key = {column_key(own): own for own in names}
    if close := difflib.get_close_matches(key, by_key, n=1, cutoff=_LEAST_LIKENESS):
        return f"{problem}; did you mean {quoted(by_key[close[0]])}?"
    if sighting := _sighting(key, names, grid):
        return f"{problem}; {sighting}"
    words = _words(key)
    longer = [own for own_key, own in by_key.items() if words and words <= _words(own_key)]
    if longer and len(names) > 1:
        return f"{problem}; did you mean {listed(longer)}?"
    problem += f"; the file has {listed(names, _NAMES_SHOWN)}"
    if grid.header.top and any(map(is_number, names)):
        return f"{problem} (if those are data, --header 0 names the columns 'column 1' and so on)"
    return f"{problem}; {grid.doubt}" if grid.doubt else problem


def _sighting(key: str, names: list[str], grid: Grid) -> str | None:
    """Where else the name stands near the top of the file, and what that suggests."""
    top = grid.header.top
    for number, row in enumerate(top, 1):
        for at, cell in enumerate(row):
            if not cell or column_key(cell) != key:
                continue
            remedy = f"if row {number} names the columns, pass --header {number}"
            if number <= grid.header.row or at >= len(names):
                return f"it stands in row {number}, so {remedy}"
            if not at and len({own[0] for own in top if own}) == len(top) < len(row):
                return (
                    f"row {number} starts with it, so the table seems to have a row for each "
                    "variable; save it transposed, with a column for each"
                )
            return f"it is a value of {quoted(names[at])} in row {number} ({remedy})"
    return None


def _words(name: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", name))
