"""Checking where results go, before any work is spent on them."""

import itertools
import os
import stat
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TextIO

from natfit.files.parquet import is_pattern, matches


def check_outputs(outputs: Sequence[Path | None], inputs: Sequence[str | Path]) -> None:
    """Refuse an output that is an input under any name, is given twice, or cannot be written."""
    files = [file for source in inputs for file in matches(str(source))]
    taken = {_identity(sys.stdin if file == "-" else Path(file)) for file in files} - {None}
    if _identity(sys.stdout) in taken:
        raise ValueError("standard output leads to an input file, which is never written to")
    paths = [path for path in outputs if path is not None]
    if len({path.resolve() for path in paths}) < len(paths):
        raise ValueError(f"{paths[0]} is given for two outputs")
    for path in paths:
        if _identity(path) in taken:
            raise ValueError(f"{path} is an input, which is never overwritten; name another file")
        if path.is_dir():
            raise ValueError(f"{path} is a folder; name a file")
        if path.exists() and not path.is_file():
            continue
        folder = path.resolve().parent
        if not folder.is_dir():
            raise ValueError(f"cannot write {path}: there is no folder {path.parent}")
        if not os.access(folder, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
            raise ValueError(f"cannot write {path}: permission denied")


def _identity(file: Path | TextIO) -> tuple[int, int] | None:
    try:
        status = file.stat() if isinstance(file, Path) else os.fstat(file.fileno())
    except (OSError, AttributeError):
        return None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None


def new_model_path(data: str) -> Path:
    """A name after the data's, in the current folder, that no file has yet."""
    stem = (
        "model"
        if data == "-" or is_pattern(data)
        else Path(Path(data).name.removesuffix(".gz")).stem
    )
    numbered = (f"{stem}-{number}" for number in itertools.count(2))
    paths = (Path(f"{name}.natfit") for name in itertools.chain([stem], numbered))
    return next(path for path in paths if not os.path.lexists(path))
