"""Names as they are compared, and names and numbers as messages show them."""

import re
import unicodedata
from collections.abc import Iterable

INVISIBLE = "\ufeff\u200b\x00"

_LONGEST_QUOTED = 60


def tidy_name(name: str) -> str:
    """A column's name on one line, although a spreadsheet may have wrapped it."""
    return " ".join(unicodedata.normalize("NFC", name).strip(INVISIBLE).split())


def name_key(name: str) -> str:
    return tidy_name(name).casefold()


def words_of(name: str) -> str:
    """A name as plain words: "order no" for `Order#` or `order_no`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).replace("#", " no ")
    return " ".join(re.findall(r"[^\W_]+", spaced.lower())) or name


def natural_order(name: object) -> str:
    """A sort key that puts part 9 before part 10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(name))


def quoted(text: object) -> str:
    text = str(text)
    return repr(text if len(text) <= _LONGEST_QUOTED else f"{text[: _LONGEST_QUOTED - 1]}…")


def listed(names: Iterable[object], most: int = 8) -> str:
    names = list(names)
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(quoted, names[:most])) + rest


def figure(value: float | None) -> str:
    """Four significant digits, without an exponent at everyday sizes."""
    if value is None:
        return "-"
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:.4g}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
