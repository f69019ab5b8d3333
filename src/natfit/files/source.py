"""From a path, a pipe or a compressed file to bytes that can be read twice, and on to text."""

import bz2
import gzip
import io
import lzma
import os
import re
import shutil
import stat
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any, BinaryIO, TextIO

import chardet

from natfit.files import limits

STANDARD_INPUT = "-"
_CHUNK = 2**20
_PIECE = 2**16
# Left to choose among all that it knows, the detector takes short Western text for DOS Hebrew.
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
# bz2 raises OSError, and zipfile raises RuntimeError for want of a password.
_DAMAGE = (EOFError, OSError, RuntimeError, lzma.LZMAError, zipfile.BadZipFile, zlib.error)


@contextmanager
def open_bytes(path: str) -> Iterator[BinaryIO]:
    """The unpacked content. What cannot be rewound goes to a nameless temporary file."""
    with ExitStack() as files:
        if path == STANDARD_INPUT:
            stream = sys.stdin.buffer
        else:
            stream = files.enter_context(Path(path).open("rb"))
        if not _is_regular_file(stream) or stream.tell():
            copy = files.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(stream, copy)
            stream = copy
        if compression := _compression(stream):
            copy = files.enter_context(tempfile.TemporaryFile())
            _unpack(stream, copy, compression)
            stream = copy
        stream.seek(0)
        yield stream


def _is_regular_file(stream: BinaryIO) -> bool:
    """`seekable` cannot tell, since a pipe on Windows says yes."""
    try:
        return stat.S_ISREG(os.fstat(stream.fileno()).st_mode)
    except io.UnsupportedOperation:
        return False


def signature(stream: BinaryIO, length: int = 4) -> bytes:
    stream.seek(0)
    start = stream.read(length)
    stream.seek(0)
    return start


def size(stream: BinaryIO) -> int:
    end = stream.seek(0, io.SEEK_END)
    stream.seek(0)
    return end


def _zipped_files(archive: zipfile.ZipFile) -> list[str]:
    """Without folders, and without the hidden files that macOS adds."""
    return [name for name in archive.namelist() if not re.search(r"(^|/)(\.|$)", name)]


def _open_zipped(packed: BinaryIO) -> IO[bytes]:
    archive = zipfile.ZipFile(packed)
    return archive.open(_zipped_files(archive)[0])


_OPENERS: dict[str, Callable[[BinaryIO], Any]] = {
    "gzip": gzip.open,
    "bzip2": bz2.open,
    "xz": lzma.open,
    "zip": _open_zipped,
}
_SIGNATURES = re.compile(
    rb"(?P<gzip>\x1f\x8b)|(?P<bzip2>BZh\d1AY)|(?P<xz>\xfd7zXZ)|(?P<zip>PK\x03\x04)"
)


def _compression(stream: BinaryIO) -> str | None:
    found = _SIGNATURES.match(signature(stream, 8))
    if found and found["zip"]:
        try:  # A workbook is a zip file too, but of many files.
            return "zip" if len(_zipped_files(zipfile.ZipFile(stream))) == 1 else None
        except zipfile.BadZipFile:
            return None
    return found.lastgroup if found else None


def _unpack(packed: BinaryIO, unpacked: IO[bytes], compression: str) -> None:
    def chunks() -> Iterator[bytes]:
        try:
            with _OPENERS[compression](packed) as archive:
                yield from iter(lambda: archive.read(_CHUNK), b"")
        except _DAMAGE as error:
            raise ValueError(f"the {compression} file is damaged or cut short ({error})") from None

    for chunk in chunks():
        unpacked.write(chunk)
        limits.check_unpacked(unpacked.tell(), packed.tell())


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
    # chardet needs its input in memory. It gets whole lines, so that it sees whole characters.
    content = stream.read(limits.DETECTED_BYTES)
    content += stream.readline(limits.LINE_CHARACTERS) or b"\n\n"
    found = chardet.detect(content, max_bytes=len(content), include_encodings=_ENCODINGS)
    encoding = found["encoding"]
    if encoding in (None, "ascii", "Windows-1252") and content.isascii():
        return "utf-8"  # ASCII is UTF-8, whatever control characters it holds.
    if encoding is None:
        raise ValueError("this is not a CSV, TSV, JSON, Parquet or xlsx file")
    return encoding


def read_line(text: TextIO) -> str:
    line = text.readline(limits.LINE_CHARACTERS + 1)
    limits.check(len(line), limits.LINE_CHARACTERS, "characters in one line")
    return line


def read_lines(text: TextIO, characters: int, start: bytes = b"") -> bytes:
    """`start`, and whole lines of about that many characters in all, as UTF-8."""
    # Small pieces are decoded in the cache, which is twice as fast as one large read.
    pieces = (text.read(min(_PIECE, left)).encode() for left in range(characters, 0, -_PIECE))
    return b"".join([start, *pieces, read_line(text).encode()])
