"""The names under which a model file keeps records and their fields.

A file never holds a Python name, so classes and attributes can be renamed freely.
"""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple, TypeVar

Record = TypeVar("Record", bound=type)


class Layout(NamedTuple):
    tag: str
    record: type
    attributes: dict[str, str]  # For each key in the file, the attribute that holds its value.


BY_TAG: dict[str, Layout] = {}
BY_CLASS: dict[type, Layout] = {}


def stored(tag: str, keys: str = "", **renamed: str) -> Callable[[Record], Record]:
    """Let a model file keep a dataclass under `tag`, with its fields under `keys`.

    The tag and the keys are the file's format, and stay as they are. After renaming an attribute,
    move its key out of `keys` and pass it as `key="attribute"`. A key that a file lacks gets the
    field's default.
    """

    def register(record: Record) -> Record:
        attributes = {key: key for key in keys.split()} | renamed
        if unmatched := set(attributes.values()) ^ set(field_names(record)):
            raise TypeError(f"{record.__name__}'s fields and stored keys differ in {unmatched}")
        BY_TAG[tag] = BY_CLASS[record] = Layout(tag, record, attributes)
        return record

    return register


def field_names(record: type) -> list[str]:
    fields = dataclasses.fields(record) if dataclasses.is_dataclass(record) else ()
    return [field.name for field in fields]
