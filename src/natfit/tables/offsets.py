"""Finding the offsets among an encoding's terms."""

from typing import Any

import numpy as np

from natfit.tables.encoding import Encoding, FrameEncoding
from natfit.tables.terms import Term


def has_offsets(encoding: Encoding) -> bool:
    terms = encoding.terms if isinstance(encoding, FrameEncoding) else ()
    return any(type(term).offsets is not Term.offsets for term in terms)


def offsets_in(encoding: Encoding, X: Any) -> np.ndarray | None:
    """What the rows of X add to a model's output with no weight, if anything."""
    return encoding.table(X).offsets if has_offsets(encoding) else None
