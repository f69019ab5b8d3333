"""Terms, one kind to a file. Importing the file here registers it."""

from natfit.tables.terms.base import TERMS, Gather, Term
from natfit.tables.terms.date import Date
from natfit.tables.terms.factor import Factor
from natfit.tables.terms.number import Number
from natfit.tables.terms.offset import Offset

__all__ = ["TERMS", "Date", "Factor", "Gather", "Number", "Offset", "Term"]
