"""How often each of a date's numbers repeats."""

import numpy as np

from natfit.tables.encoding import Encoding, FrameEncoding

_OF_A_DATE = (np.inf, 365.2425, 365.2425, 7, 7, 7, 1, 1)  # In the order of its `number_names`.


def periods_of(encoding: Encoding) -> np.ndarray:
    """For each of the table's numbers, its period in days: infinite for a trend, 0 for no date."""
    columns = encoding.number_columns()
    periods = np.zeros(len(columns))
    if isinstance(encoding, FrameEncoding):
        for position, column in enumerate(encoding.columns):
            if column.kind == "date":
                periods[columns == position] = _OF_A_DATE
    return periods
