"""The table of coefficients."""

from html import escape
from typing import Any


class Summary(dict[str, Any]):
    """Columns by name. It prints as a table, and pandas or Polars will make a frame of it."""

    def _cells(self) -> list[list[str]]:
        rows = zip(*self.values(), strict=True)
        return [list(self), *([name, *(f"{x:.4g}" for x in numbers)] for name, *numbers in rows)]

    def __repr__(self) -> str:
        cells = self._cells()
        first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
        return "\n".join(
            "  ".join([name.ljust(first), *map(str.rjust, rest, widths)]) for name, *rest in cells
        )

    def _repr_html_(self) -> str:
        rows = ("".join(f"<td>{escape(cell)}</td>" for cell in row) for row in self._cells())
        return "<table>" + "".join(f"<tr>{row}</tr>" for row in rows) + "</table>"
