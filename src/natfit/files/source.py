"""From a path, a pipe or a gzip file to bytes that can be read twice, and on to text."""

import gzip
import io
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, BinaryIO, TextIO

import chardet

from natfit.files import limits

STANDARD_INPUT = "-"
_CHUNK = 2**20
_PIECE = 2**16
# Left to choose among all that it knows, the detector takes short Western text for DOS Hebrew.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")


@contextmanager
def open_bytes(path: str) -> Iterator[BinaryIO]:
    """The unpacked content. What cannot be rewound goes to a nameless temporary file."""
    with ExitStack() as files:
        if path == STANDARD_INPUT:
            stream = sys.stdin.buffer
        else:
            stream = files.enter_context(Path(path).open("rb"))
        if not stream.seekable() or stream.tell():
            copy = files.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(stream, copy)
            stream = copy
        if signature(stream).startswith(b"\x1f\x8b"):
            copy = files.enter_context(tempfile.TemporaryFile())
            _unpack(stream, copy)
            stream = copy
        stream.seek(0)
        yield stream


def signature(stream: BinaryIO) -> bytes:
    stream.seek(0)
    start = stream.read(4)
    stream.seek(0)
    return start


def size(stream: BinaryIO) -> int:
    end = stream.seek(0, io.SEEK_END)
    stream.seek(0)
    return end


def _unpack(packed: BinaryIO, unpacked: IO[bytes]) -> None:
    try:
        with gzip.GzipFile(fileobj=packed, mode="rb") as archive:
            while chunk := archive.read(_CHUNK):
                unpacked.write(chunk)
                limits.check_unpacked(unpacked.tell(), packed.tell())
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"the gzip file is damaged or cut short ({error})") from None


@contextmanager
def open_text(stream: BinaryIO, encoding: str | None) -> Iterator[TextIO]:
    """The bytes as text, with every kind of line end as a newline."""
    encoding = encoding or _encoding(stream)
    stream.seek(0)
    text = io.TextIOWrapper(stream, encoding)
    try:
        yield text
    except UnicodeError:
        raise ValueError(
            f"the file is not {encoding} text throughout; name its encoding with --encoding"
        ) from None
    finally:
        text.detach()


def _encoding(stream: BinaryIO) -> str:
    # ASCII fits every encoding, so the sample is the first stretch that holds anything else. The
    # line ends keep a last accent from passing for half of a UTF-8 character.
    chunks = iter(lambda: stream.read(_CHUNK), b"")
    sample = next(
        (chunk + b"\n\n" for chunk in chunks if b"\0" in chunk or not chunk.isascii()), b""
    )
    found = chardet.detect(sample, max_bytes=2 * _CHUNK, include_encodings=_ENCODINGS)
    if found["encoding"] is None:
        raise ValueError("this is not a CSV, TSV, JSON Lines, Parquet or xlsx file")
    return found["encoding"]


def read_line(text: TextIO) -> str:
    line = text.readline(limits.LINE_CHARACTERS + 1)
    limits.check(len(line), limits.LINE_CHARACTERS, "characters in one line")
    return line


def read_lines(text: TextIO, characters: int, start: bytes = b"") -> bytes:
    """`start`, and whole lines of about that many characters in all, as UTF-8."""
    # Small pieces are decoded in the cache, which is twice as fast as one large read.
    pieces = (text.read(min(_PIECE, left)).encode() for left in range(characters, 0, -_PIECE))
    return b"".join([start, *pieces, read_line(text).encode()])
