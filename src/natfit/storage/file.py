"""Reading and writing a model file, and refusing one that is damaged."""

import hashlib
import json
import os
from pathlib import Path

import numpy as np
import safetensors
import safetensors.numpy

# Importing a record's module registers its tag.
import natfit.files.recipe
import natfit.training.members  # noqa: F401
from natfit.atomic import replacing
from natfit.predictor import Predictor
from natfit.storage.migrations import migrated
from natfit.storage.structure import StructureReader, StructureWriter, UnknownRecord, build

FORMAT_VERSION = 3


def save(predictor: Predictor, path: str | os.PathLike[str]) -> None:
    """Write `predictor` to `path`. If that fails, a file that was there stays whole."""
    writer = StructureWriter()
    structure = json.dumps(writer.encode(predictor), allow_nan=False)
    metadata = {
        "natfit_format": str(FORMAT_VERSION),
        "structure": structure,
        "sha256": _digest(structure, writer.arrays),
    }
    content = safetensors.numpy.save(writer.arrays, metadata)
    with replacing(path) as stream:
        stream.write(content)


def load(path: str | os.PathLike[str]) -> Predictor:
    with Path(path).open("rb"):  # For the operating system's own word on a missing file.
        pass
    try:
        with safetensors.safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            version = _version(metadata.get("natfit_format", ""), path)
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (safetensors.SafetensorError, TypeError):
        raise ValueError(f"{path} is not a natfit model, or has been cut short") from None
    try:
        if _digest(metadata["structure"], arrays) != metadata["sha256"]:
            raise ValueError("its checksum does not match")
        entry = StructureReader(arrays).decode(json.loads(metadata["structure"]))
        predictor = build(migrated(entry, version), {})
        if not predictor.fits_together():  # A checksum can be forged.
            raise ValueError("its parts do not fit together")
    except UnknownRecord as error:
        raise ValueError(
            f"{path} holds a {error}, which natfit lacks: import the module that defines it"
        ) from None
    except (
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        RecursionError,
        ArithmeticError,
    ) as error:
        raise ValueError(f"{path} has been altered or damaged: {error}") from None
    return predictor


def _version(version: str, path: object) -> int:
    if not version.isdecimal():
        raise ValueError(f"{path} is not a natfit model")
    if int(version) > FORMAT_VERSION:
        raise ValueError(
            f"{path} is in format {version}, from a newer natfit. This one reads up to format "
            f"{FORMAT_VERSION}: upgrade it"
        )
    if int(version) < 1:
        raise ValueError(f"{path} has been altered or damaged: there is no format {version}")
    return int(version)


def _digest(structure: str, arrays: dict[str, np.ndarray]) -> str:
    digest = hashlib.sha256(structure.encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.name} {array.shape}".encode())
        digest.update(array.data)
    return digest.hexdigest()
