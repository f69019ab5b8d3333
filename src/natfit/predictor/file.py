"""Model files: arrays in safetensors, and their structure as JSON. Loading one runs no code."""

import dataclasses
import datetime
import hashlib
import json
import math
import os
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from natfit.atomic import replacing
from natfit.model.activations import ACTIVATIONS
from natfit.model.network import Network
from natfit.objective.covariance import ExactCovariance, FactoredCovariance, LayerCovariance
from natfit.posterior.predictive import NoiseShape
from natfit.predictor.member import Member
from natfit.predictor.predictor import Predictor
from natfit.predictor.targets import Classes, Noise, Quantity, Territory, Unseen
from natfit.tables.columns import Column
from natfit.tables.encoding import FrameEncoding, MatrixEncoding
from natfit.tables.features import FeatureMap

FORMAT_VERSION = 2

# All that a file can hold. These names and their fields are the format: changing one takes a new
# version, and a migration. Format 1 lacks `Predictor.unseen` and `Noise.dissent`, whose defaults
# give its predictions.
_RECORDS = {
    record.__name__: record
    for record in (
        *(Predictor, Member, Network, FeatureMap, Classes, Quantity, Noise, NoiseShape, Territory),
        *(MatrixEncoding, FrameEncoding, Column, Unseen),
        *(ExactCovariance, FactoredCovariance, LayerCovariance),
    )
}


def save(predictor: Predictor, path: str | os.PathLike[str]) -> None:
    """Write `predictor` to `path`. If that fails, a file that was there stays whole."""
    writer = _Writer()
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
            _check_version(metadata.get("natfit_format", ""), path)
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (safetensors.SafetensorError, TypeError):
        raise ValueError(f"{path} is not a natfit model, or has been cut short") from None
    try:
        if _digest(metadata["structure"], arrays) != metadata["sha256"]:
            raise ValueError("its checksum does not match")
        predictor = _Reader(arrays).decode(json.loads(metadata["structure"]))
        _check_consistent(predictor)
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
        raise ValueError(f"{path} has been altered or damaged: {error}") from None
    return predictor


def _check_version(version: str, path: object) -> None:
    if not version.isdecimal():
        raise ValueError(f"{path} is not a natfit model")
    if int(version) > FORMAT_VERSION:
        raise ValueError(
            f"{path} is in format {version}, from a newer natfit. This one reads up to format "
            f"{FORMAT_VERSION}: upgrade it"
        )
    if int(version) < 1:
        raise ValueError(f"{path} has been altered or damaged: there is no format {version}")


def _digest(structure: str, arrays: dict[str, np.ndarray]) -> str:
    digest = hashlib.sha256(structure.encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.name} {array.shape}".encode())
        digest.update(array.data)
    return digest.hexdigest()


class _Writer:
    """JSON's own values stand for themselves. Anything else is an object that names its kind."""

    def __init__(self) -> None:
        self.arrays: dict[str, np.ndarray] = {}
        self._written: dict[int, int] = {}

    def encode(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, float) and not math.isfinite(value):
            return {"float": repr(value)}
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, datetime.date):
            kind = "datetime" if isinstance(value, datetime.datetime) else "date"
            return {kind: value.isoformat()}
        if isinstance(value, list | tuple):
            items = [self.encode(item) for item in value]
            return items if isinstance(value, list) else {"tuple": items}
        if isinstance(value, dict):
            return {"dict": [[self.encode(k), self.encode(v)] for k, v in value.items()]}
        if isinstance(value, np.ndarray):
            return self._array(value)
        if type(value) not in _RECORDS.values():
            raise ValueError(
                f"a model file cannot hold {value!r}: labels must be text, numbers or dates"
            )
        if id(value) not in self._written:
            names = (field.name for field in dataclasses.fields(value))
            fields = {name: self.encode(getattr(value, name)) for name in names}
            self._written[id(value)] = len(self._written)
            return {"record": type(value).__name__, "fields": fields}
        return {"again": self._written[id(value)]}

    def _array(self, array: np.ndarray) -> Any:
        if array.dtype.kind in "biuf":
            name = str(len(self.arrays))
            self.arrays[name] = np.ascontiguousarray(array)
            return {"array": name}
        items = array.tolist() if array.dtype.kind in "OU" else array.astype(str).tolist()
        return {"labels": self.encode(items), "dtype": array.dtype.str}


class _Reader:
    def __init__(self, arrays: dict[str, np.ndarray]) -> None:
        self._arrays = arrays
        self._read: list[Any] = []

    def decode(self, value: Any) -> Any:
        match value:
            case list():
                return [self.decode(item) for item in value]
            case {"float": text}:
                return float(text)
            case {"date": text}:
                return datetime.date.fromisoformat(text)
            case {"datetime": text}:
                return datetime.datetime.fromisoformat(text)
            case {"tuple": items}:
                return tuple(self.decode(items))
            case {"dict": pairs}:
                return dict(self.decode(pairs))
            case {"array": name}:
                return self._arrays[name]
            case {"labels": items, "dtype": dtype}:
                return np.array(self.decode(items), dtype)
            case {"again": index}:
                return self._read[index]
            case {"record": name, "fields": fields}:
                self._read.append(_RECORDS[name](**{k: self.decode(v) for k, v in fields.items()}))
                return self._read[-1]
        return value


def _check_consistent(predictor: Predictor) -> None:
    """Compiled kernels trust these sizes and indices, and a checksum can be forged."""
    encoding = predictor.encoding
    numbers, sparse = encoding.number_columns(), encoding.sparse_columns()
    if (unseen := predictor.unseen) is not None:
        shape = (len(sparse), len(predictor.target.base))
        if unseen.variances[unseen.columns].shape != shape:
            raise ValueError("its parts do not fit together")
    for member in [*predictor.members, *(predictor.noise.members if predictor.noise else [])]:
        features, network = member.features, member.network
        sources = np.append(features.sources, features.ramp_sources)
        agree = (
            features.shifts.shape == features.scales.shape == (len(features.sources),),
            features.ramp_shapes.shape == (4, len(features.ramp_sources)),
            features.sparse_scales.shape == sparse.shape,
            sources.dtype.kind == "i" and ((sources >= 0) & (sources < len(numbers))).all(),
            isinstance(features.constant, bool) and network.inputs == features.width,
            member.weights.shape == (network.size,) and network.activation in ACTIVATIONS,
        )
        if not all(agree):
            raise ValueError("its parts do not fit together")
