"""Terms, one kind to a file. Importing the file here registers it."""

from natfit.tables.terms.base import TERMS, Gather, OwnPrior, Term
from natfit.tables.terms.date import Date
from natfit.tables.terms.factor import Factor
from natfit.tables.terms.number import Number
from natfit.tables.terms.offset import Offset
from natfit.tables.terms.product import Product
from natfit.tables.terms.random_effect import RandomEffects
from natfit.tables.terms.smooth import Smooth
from natfit.tables.terms.text import Text, TextScores

__all__ = [
    "TERMS",
    "Date",
    "Factor",
    "Gather",
    "Number",
    "Offset",
    "OwnPrior",
    "Product",
    "RandomEffects",
    "Smooth",
    "Term",
    "Text",
    "TextScores",
]
