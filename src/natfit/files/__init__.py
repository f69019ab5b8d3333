"""From the files that people save to typed frames, and from predictions back to files."""

from natfit.cells.batch import CellBatch
from natfit.cells.hints import Hints
from natfit.cells.spelling import Spelling
from natfit.files.examples import FileExamples, Roles, read_examples
from natfit.files.recipe import FileRecipe, Reader
from natfit.files.table import TableFile, open_table

__all__ = [
    "CellBatch",
    "FileExamples",
    "FileRecipe",
    "Hints",
    "Reader",
    "Roles",
    "Spelling",
    "TableFile",
    "open_table",
    "read_examples",
]
