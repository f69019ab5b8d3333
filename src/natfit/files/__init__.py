"""From the files that people save to typed frames, and from predictions back to files."""

from natfit.files.cells import Batch
from natfit.files.column import Column
from natfit.files.examples import Examples, Roles, read_examples
from natfit.files.hints import Hints
from natfit.files.recipe import Reader, Recipe
from natfit.files.table import Table, open_table

__all__ = [
    "Batch",
    "Column",
    "Examples",
    "Hints",
    "Reader",
    "Recipe",
    "Roles",
    "Table",
    "open_table",
    "read_examples",
]
