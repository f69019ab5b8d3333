import polars as pl
import pytest

from natfit.files import CellBatch, Hints, Reader, Roles, open_table, read_examples
from natfit.storage.structure import StructureReader, StructureWriter, build


@pytest.fixture
def saved(tmp_path):
    """The path of a file with this content."""

    def save(content):
        path = tmp_path / "data"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return str(path)

    return save


@pytest.fixture
def read(saved):
    """A file read for training. The target is `y`."""

    def read(content, hints=None, **roles):
        with open_table(saved(content), ["y"], hints or Hints()) as table:
            return read_examples(table, Roles("y", **roles))

    return read


@pytest.fixture
def reread(saved):
    """A file read for a model that was trained on `examples`."""

    def reread(examples, content, hints=None):
        recipe = build(StructureReader({}).decode(StructureWriter().encode(examples.recipe)), {})
        text = examples.features.select(pl.col(pl.String))
        levels = {name: set(values) - {None} for name, values in text.to_dict().items()}
        with open_table(saved(content), examples.features.columns, hints or Hints()) as table:
            reader = Reader(table, recipe.features, levels, recipe.separator)
            batch = CellBatch.join([columns for _, columns in reader.batches()])
        return {name: values.to_list() for name, values in batch.columns.items()}

    return reread


@pytest.fixture
def table_of():
    """A table whose column `x` holds these cells."""

    def table_of(cells, separator=",", name="x"):
        rows = (f'"{cell}"{separator}{"ab"[row % 2]}' for row, cell in enumerate(cells))
        return "\n".join([f"{name}{separator}y", *rows, ""])

    return table_of
