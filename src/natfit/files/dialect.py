"""What the top of a text file shows of its layout: the separator, the comments and the header."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import TextIO

from natfit.cells.hints import Hints
from natfit.files import limits
from natfit.files.header import MAYBE_COMMENT, ROWS_SEARCHED, Header, count_wanted, find_header
from natfit.files.source import read_line, read_lines

# Rarest inside cells first, which settles ties.
_SEPARATORS = "\t;|,"
_SAMPLE_CHARACTERS = 2**16
_COMMENT_CHARACTERS = 2**18  # Past this, lines that start with # are sooner data than comments.
_R_NAMES = re.compile(r'"[^"\n]*"(?: "[^"\n]*")*\n')
_R_TIMESTAMP = re.compile(r"(?<![^ \n])(\d{4}-\d\d-\d\d \d\d:\d\d:\d\d[.\d]*)(?![^ \n])")


@dataclass(frozen=True)
class Dialect:
    separator: str
    header: Header
    comments: int  # lines at the top, in which a quote need not be closed
    has_row_names: bool = False  # for which the header has no cell
    is_from_r: bool = False

    def standard(self, lines: str) -> str:
        return _from_r(lines, self.separator) if self.is_from_r else lines


def split(lines: Iterable[str], separator: str, strict: bool = False) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def find_dialect(text: TextIO, wanted: Collection[str], hints: Hints) -> Dialect:
    comments, sample = _read_top(text, hints.header or 0)
    has_r_names = bool(_R_NAMES.match(sample))

    def rows_by(separator: str, as_r: bool = False) -> list[list[str]]:
        as_r |= has_r_names and separator == " "
        lines = _from_r(sample, separator) if as_r else sample
        marked = [_rows(_mark_joined(line), separator, 1)[0] for line in comments]
        return marked + _rows(lines, separator, max(ROWS_SEARCHED, hints.header or 0))

    def merit(separator: str) -> tuple[int, int, int]:
        """The right separator reveals the wanted names, and gives rows of one length."""
        rows = rows_by(separator)
        body = rows[len(comments) :] or rows
        if separator == " " and not has_r_names:  # Spaces are in most files, so they come last.
            rows = [row for row in rows if not set("".join(row)) & set(_SEPARATORS)]
        found = count_wanted(rows, wanted)
        lengths = Counter(len(row) for row in body if len(row) > (0 if found else 1))
        is_split = any(len(row) > 1 for row in body)
        beside_others = count_wanted([row * (len(row) > 1) for row in rows], wanted) * is_split
        return found, beside_others, max(lengths.values(), default=0)

    separator = hints.separator or max(_SEPARATORS + " ", key=merit)
    header = find_header(rows_by(separator), wanted, hints)
    is_quoted = sample.startswith('"') and sample.partition("\n")[2].startswith('"')
    has_row_names = (is_quoted or separator in " \t") and _has_row_names(
        rows_by(separator, is_quoted)[header.row :], len(header.cells)
    )
    if has_row_names:
        header = replace(header, cells=[None, *header.cells])
    is_from_r = (has_r_names and separator == " ") or (has_row_names and is_quoted)
    return Dialect(separator, header, len(comments), has_row_names, is_from_r)


def _read_top(text: TextIO, least_lines: int) -> tuple[list[str], str]:
    """The lines that may be comments, and a sample of what follows them."""
    comments: list[str] = []
    room = _COMMENT_CHARACTERS
    while MAYBE_COMMENT.match(line := read_line(text)) or (comments and line.isspace()):
        if (room := room - len(line)) < 0:
            break
        comments.append(line)
    sample = line + read_lines(text, _SAMPLE_CHARACTERS).decode() + read_line(text)
    sample += "".join(read_line(text) for _ in range(least_lines - sample.count("\n")))
    return comments, sample


def _mark_joined(comment: str) -> str:
    """`# a b` has two cells, even where spaces separate them."""
    return re.sub(r"^\s*# +(?=\S)", "#\u00a0", comment)


def _rows(lines: str, separator: str, count: int) -> list[list[str]]:
    # No cell of the sample is too long, so that a wrong separator is no reason to refuse a file.
    csv.field_size_limit(len(lines) + 1)
    try:
        return list(islice(split(io.StringIO(lines), separator), count))
    finally:
        csv.field_size_limit(limits.CELL_CHARACTERS)


def _has_row_names(rows: list[list[str]], width: int) -> bool:
    """Whether each row starts with a name of its own, and then has a cell for each column."""
    rows = [row for row in rows if row][: ROWS_SEARCHED // 2]
    are_longer = all(len(row) == width + 1 for row in rows)
    return are_longer and any(row[-1] for row in rows) and len({r[0] for r in rows}) == len(rows)


def _from_r(lines: str, separator: str) -> str:
    """write.table puts a backslash before a quote, and no quotes around a timestamp's space."""
    lines = lines.replace('\\"', '""')
    if separator != " " or ":" not in lines:
        return lines
    pieces = lines.split('"')
    pieces[::2] = (_R_TIMESTAMP.sub(r'"\1"', outside) for outside in pieces[::2])
    return '"'.join(pieces)
