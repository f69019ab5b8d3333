"""The names in a model file do not follow those in the code."""

from dataclasses import dataclass

import pytest

from natfit import schema
from natfit.storage.structure import StructureReader, StructureWriter, UnknownRecord, build


@pytest.fixture(autouse=True)
def own_registry(monkeypatch):
    monkeypatch.setattr(schema, "BY_TAG", {})
    monkeypatch.setattr(schema, "BY_CLASS", {})


def written():
    @schema.stored("point", "x y")
    @dataclass
    class Point:
        x: int
        y: int

    shared = Point(1, 2)
    return StructureWriter().encode([shared, shared])


def test_a_file_opens_after_a_class_and_a_field_are_renamed_and_one_is_added():
    structure = written()

    @schema.stored("point", "x depth", y="height")
    @dataclass
    class Place:
        x: int
        height: int
        depth: int = 0

    first, second = build(StructureReader({}).decode(structure), {})
    assert first == Place(1, 2, 0)
    assert first is second


def test_a_rename_that_would_change_the_format_fails_at_import():
    with pytest.raises(TypeError, match="height"):

        @schema.stored("point", "x y")
        @dataclass
        class Point:
            x: int
            height: int


def test_a_record_whose_module_was_not_imported_is_named():
    structure = written()
    schema.BY_TAG.clear()
    with pytest.raises(UnknownRecord, match="point"):
        build(StructureReader({}).decode(structure), {})
