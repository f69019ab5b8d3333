"""Ticks for an x axis, never so many that their labels touch. Importing this loads Matplotlib."""

from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator

from natfit.report.text import DIGIT_EMS

_MOST_GAPS = 6
_EMS_PER_TICK = 3  # What Matplotlib's `get_tick_space` takes each label to need.


class RoomyLocator(MaxNLocator):
    def __init__(self, integer: bool = False) -> None:
        super().__init__(steps=[1, 2, 5, 10], integer=integer)

    def tick_values(self, vmin: float, vmax: float) -> Any:
        axis: Any = self.axis
        room = _EMS_PER_TICK * axis.get_tick_space()
        for gaps in range(_MOST_GAPS, 0, -1):
            self.set_params(nbins=gaps, min_n_ticks=min(gaps, 2))
            ticks = super().tick_values(vmin, vmax)
            widest = max(map(len, axis.get_major_formatter().format_ticks(ticks)))
            if room * np.diff(ticks).min() >= (DIGIT_EMS * widest + 1) * abs(vmax - vmin):
                break
        return ticks
