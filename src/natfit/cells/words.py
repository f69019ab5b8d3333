"""Text cells: which words are gaps, and which spellings are the same level."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import cached_property

import numpy as np
import polars as pl

from natfit.cells.batch import thinned, tidy

_SHEET_ERRORS = ("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!")
# Among text, "None", "-", "Na" and "Nan" are an answer, a grade, an element and a province.
_GAPS_IN_TEXT = ("", "?", "NA", "N/A", "n/a", "null", "NULL", "NaN", "nan", "<NA>", "\\N")
_GAPS_IN_VALUES = ("na", "n.a.", "none", "nat", "-", "--", "–", "—", ".", "#na")
_ADDRESS = r"[\w.+'-]+@[\w-]+(?:\.[\w-]+)*\.\p{L}{2,}"
# Of the distinct cells. A column of contacts has telephone numbers too, but one address among the
# names of a few channels is a level like the others.
_SHARE_OF_ADDRESSES = 0.25
_FEWEST_SENTENCES = 20  # With fewer, they may be the long answers to one question.
# The least share of the cells that are distinct. Labels that repeat can be long too, but there are
# seldom many of them.
_MANY_LABELS, _NEW_AMONG_FEW, _NEW_AMONG_MANY = 50, 0.5, 0.1
_SHARE_OF_SENTENCES = 1 / 3  # The other remarks may be a word or two.
# Names, titles and street addresses are mostly shorter, or have capitals, or begin with a number.
_LONG_SENTENCE, _SHORT_SENTENCE, _PLAIN_WORDS = 8, 4, 3
_WORD, _PLAIN_WORD = r"(?:^|\s)\W?\p{L}", r"(?:^|\s)\W?[\p{Ll}\p{Lo}]"
_UNSPACED_WORD = r"[\p{Han}\p{Hiragana}\p{Katakana}]{2}|\p{Thai}{5}"
_HOUSE_NUMBER = r"^\d+\w?,? "
_CELLS_JUDGED = 2000  # They give the share of sentences to about one part in a hundred.

_SHARE_OF_PLACES = 0.9  # Of the levels. The rest may be "other" or a code that is out of use.
# ISO 3166 without Namibia, then the regions that NA for North America is seen with.
_PLACES = frozenset(
    re.findall(
        r"\w+",
        """
    AD AE AF AG AI AL AM AO AQ AR AS AT AU AW AX AZ BA BB BD BE BF BG BH BI BJ BL BM BN BO BQ BR BS
    BT BV BW BY BZ CA CC CD CF CG CH CI CK CL CM CN CO CR CU CV CW CX CY CZ DE DJ DK DM DO DZ EC EE
    EG EH ER ES ET FI FJ FK FM FO FR GA GB GD GE GF GG GH GI GL GM GN GP GQ GR GS GT GU GW GY HK HM
    HN HR HT HU ID IE IL IM IN IO IQ IR IS IT JE JM JO JP KE KG KH KI KM KN KP KR KW KY KZ LA LB LC
    LI LK LR LS LT LU LV LY MA MC MD ME MF MG MH MK ML MM MN MO MP MQ MR MS MT MU MV MW MX MY MZ NC
    NE NF NG NI NL NO NP NR NU NZ OM PA PE PF PG PH PK PL PM PN PR PS PT PW PY QA RE RO RS RU RW SA
    SB SC SD SE SG SH SI SJ SK SL SM SN SO SR SS ST SV SX SY SZ TC TD TF TG TH TJ TK TL TM TN TO TR
    TT TV TW TZ UA UG UM US UY UZ VA VC VE VG VI VN VU WF WS YE YT ZA ZM ZW
    UK XK EU OC AN EMEA APAC LATAM
    """,
    )
)


_SPECIAL = {word.lower() for word in (*_GAPS_IN_TEXT, *_GAPS_IN_VALUES, "true", "false")}


def is_special(word: str) -> bool:
    """Whether a word may be a gap, a truth value or a place, in some column."""
    return word.lower() in _SPECIAL or word in _PLACES


def without_gaps(text: pl.Series, missing: Collection[str]) -> pl.Series:
    """Tidy text for a column of numbers or dates, with null for each way of writing a gap."""
    text = tidy(text)
    gaps = [word.lower() for word in (*_GAPS_IN_TEXT, *_GAPS_IN_VALUES, *_SHEET_ERRORS, *missing)]
    return _nulled(text, text.str.to_lowercase().is_in(gaps))


def as_levels(text: pl.Series, missing: Collection[str], real: Collection[str]) -> pl.Series:
    """Tidy text with null for gaps. The `real` levels are no gaps, whatever they look like."""
    text = tidy(text)
    gaps = {*_GAPS_IN_TEXT, *_SHEET_ERRORS}.difference(real).union(missing)
    return _nulled(text, text.is_in(list(gaps)))


def _nulled(text: pl.Series, gaps: pl.Series) -> pl.Series:
    return text.set(gaps.fill_null(False), None)


def are_places(levels: pl.Series) -> bool:
    """Whether these distinct levels are codes of countries, among which NA is one more."""
    return len(levels) > 0 and levels.is_in(list(_PLACES)).sum() >= _SHARE_OF_PLACES * len(levels)


def are_addresses(levels: pl.Series) -> bool:
    """Whether these distinct levels are e-mail addresses, which identify people."""
    return levels.str.contains(_ADDRESS).sum() > _SHARE_OF_ADDRESSES * len(levels)


def is_free_text(levels: pl.Series, cells: int) -> bool:
    """Whether the distinct `levels` of so many `cells` are sentences, too varied to be labels."""
    share = _NEW_AMONG_MANY if len(levels) > _MANY_LABELS else _NEW_AMONG_FEW
    if len(levels) < max(_FEWEST_SENTENCES, share * cells):
        return False
    text = thinned(levels.sort(), _CELLS_JUDGED).str
    words = text.count_matches(_WORD) + text.count_matches(_UNSPACED_WORD)
    plain = (words >= _SHORT_SENTENCE) & (text.count_matches(_PLAIN_WORD) >= _PLAIN_WORDS)
    sentences = (plain | (words >= _LONG_SENTENCE)) & ~text.contains(_HOUSE_NUMBER)
    return bool(sentences.sum() > _SHARE_OF_SENTENCES * len(sentences))


def _level_key(level: str) -> str:
    """Saving a file again changes letter case, drops leading zeros and adds `.0`."""
    if "." in level and re.fullmatch(r"-?\d{1,30}\.\d{8,}", level):
        return str(np.float32(level))  # Single precision gives 0.1 spurious digits.
    whole = re.fullmatch(r"0*(\d+)(\.0+)?", level)
    key = whole[1] if whole else level.casefold()
    return {"true": "1", "false": "0"}.get(key, key)


class Levels:
    """A column's known levels, to be recognised in another spelling."""

    def __init__(self, levels: Iterable[str]) -> None:
        self.known = set(levels)
        self._by_key: dict[str, list[str]] = defaultdict(list)
        for level in self.known:
            self._by_key[_level_key(level.strip())].append(level)

    @cached_property
    def _series(self) -> pl.Series:
        return pl.Series(list(self.known), dtype=pl.String).implode()

    def gap_words(self) -> set[str]:
        return self.known.intersection(_GAPS_IN_TEXT) - {""}

    def lacks(self, text: pl.Series) -> pl.Series:
        return ~text.is_in(self._series).fill_null(True)

    def respell(self, text: pl.Series) -> pl.Series:
        """Each value as the one known level that it matches, or else as it is."""
        return pl.Series([self.match(value) for value in text], dtype=pl.String)

    def match(self, value: str | None) -> str | None:
        if value is None or value in self.known:
            return value
        matches = self._by_key.get(_level_key(value), ())
        return matches[0] if len(matches) == 1 else value


def differing_in_case(levels: pl.Series) -> list[str]:
    """One set of the distinct levels that differ only in letter case, if there is any."""
    lowered = levels.str.to_lowercase()
    clashes = lowered.filter(lowered.is_duplicated())
    return sorted(levels.filter(lowered == clashes.min())) if len(clashes) else []
