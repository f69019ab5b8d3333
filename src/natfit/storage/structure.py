"""Between Python's values and the JSON structure of a model file.

JSON's own values stand for themselves. Anything else is an object that names its kind.
"""

import datetime
import decimal
import math
import sys
from dataclasses import dataclass
from typing import Any

import numpy as np

from natfit import schema

# A datetime is also a date, so it comes first.
_MOMENTS: dict[str, Any] = {
    "datetime": datetime.datetime,
    "date": datetime.date,
    "time": datetime.time,
}


@dataclass(eq=False)
class Entry:
    """A record as a file has it, before it becomes an instance of any class."""

    tag: str
    fields: dict[str, Any]


class StructureWriter:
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
        if isinstance(value, datetime.date | datetime.time):
            kind = next(name for name, own in _MOMENTS.items() if isinstance(value, own))
            return {kind: value.isoformat()}
        if isinstance(value, datetime.timedelta):
            return {"timedelta": [value.days, value.seconds, value.microseconds]}
        if isinstance(value, decimal.Decimal):
            return {"decimal": str(value)}
        if (pandas := sys.modules.get("pandas")) and isinstance(
            value, pandas.Interval | pandas.Period
        ):
            return str(value)  # As text, such a label opens without pandas, and still matches.
        if isinstance(value, list | tuple):
            items = [self.encode(item) for item in value]
            return items if isinstance(value, list) else {"tuple": items}
        if isinstance(value, dict):
            return {"dict": [[self.encode(k), self.encode(v)] for k, v in value.items()]}
        return self._array(value) if isinstance(value, np.ndarray) else self._record(value)

    def _array(self, array: np.ndarray) -> Any:
        if array.dtype.kind in "biuf":
            name = str(len(self.arrays))
            self.arrays[name] = np.ascontiguousarray(array)
            return {"array": name}
        kind = array.dtype.kind
        items = (array if kind in "OU" else array.astype(np.int64 if kind == "m" else str)).tolist()
        return {"labels": self.encode(items), "dtype": array.dtype.str}

    def _record(self, value: Any) -> Any:
        if (layout := schema.BY_CLASS.get(type(value))) is None:
            raise ValueError(
                f"a model file cannot hold {value!r}. Labels must be text, numbers or dates, and a "
                "class of your own needs @natfit.schema.stored"
            )
        if id(value) in self._written:
            return {"again": self._written[id(value)]}
        fields = {key: self.encode(getattr(value, name)) for key, name in layout.attributes.items()}
        self._written[id(value)] = len(self._written)
        return {"record": layout.tag, "fields": fields}


class StructureReader:
    def __init__(self, arrays: dict[str, np.ndarray]) -> None:
        self._arrays = arrays
        self._entries: list[Entry] = []

    def decode(self, value: Any) -> Any:
        """Plain values, with an `Entry` for each record."""
        match value:
            case list():
                return [self.decode(item) for item in value]
            case {"float": text}:
                return float(text)
            case {"datetime": text} | {"date": text} | {"time": text}:
                return _MOMENTS[next(iter(value))].fromisoformat(text)
            case {"timedelta": parts}:
                return datetime.timedelta(*parts)
            case {"decimal": text}:
                return decimal.Decimal(text)
            case {"tuple": items}:
                return tuple(self.decode(items))
            case {"dict": pairs}:
                return dict(self.decode(pairs))
            case {"array": name}:
                return self._arrays[name]
            case {"labels": items, "dtype": dtype}:
                return np.array(self.decode(items), dtype)
            case {"again": index}:
                return self._entries[index]
            case {"record": tag, "fields": fields}:
                self._entries.append(Entry(tag, {k: self.decode(v) for k, v in fields.items()}))
                return self._entries[-1]
        return value


class UnknownRecord(LookupError):
    """A tag that no imported class is stored under."""


def build(value: Any, built: dict[Entry, Any]) -> Any:
    """`value`, with an instance for each entry. One that is shared stays shared."""
    if isinstance(value, list | tuple):
        return type(value)(build(item, built) for item in value)
    if isinstance(value, dict):
        return {key: build(item, built) for key, item in value.items()}
    if not isinstance(value, Entry):
        return value
    if value not in built:
        if (layout := schema.BY_TAG.get(value.tag)) is None:
            raise UnknownRecord(value.tag)
        fields = {layout.attributes[key]: build(own, built) for key, own in value.fields.items()}
        built[value] = layout.record(**fields)
    return built[value]
