"""The table of coefficients."""

from html import escape
from typing import Any

from natfit.predictor import Predictor, coefficients


class Summary(dict[str, Any]):
    """Columns by name. It prints as a table, and pandas or Polars will make a frame of it."""

    def __init__(self, columns: Any, notes: tuple[str, ...] = ()) -> None:
        super().__init__(columns)
        self.notes = notes

    def _cells(self) -> list[list[str]]:
        rows = zip(*self.values(), strict=True)
        return [list(self), *([name, *(f"{x:.4g}" for x in numbers)] for name, *numbers in rows)]

    def __repr__(self) -> str:
        cells = self._cells()
        first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
        rows = ([name.ljust(first), *map(str.rjust, rest, widths)] for name, *rest in cells)
        return "\n".join([*map("  ".join, rows), *self.notes])

    def _repr_html_(self) -> str:
        rows = ("".join(f"<td>{escape(cell)}</td>" for cell in row) for row in self._cells())
        notes = "".join(f"<p>{escape(note)}</p>" for note in self.notes)
        return "<table>" + "".join(f"<tr>{row}</tr>" for row in rows) + "</table>" + notes


def notes_on(predictor: Predictor, level: float, measure: str) -> tuple[str, ...]:
    """What a reader must know to read the table. `measure` names a classifier's estimates."""
    statistics, notes = predictor.only_member.statistics, []
    assert statistics is not None
    if predictor.classes is not None:
        first, *others = predictor.classes.tolist()
        subject = repr(others[0]) if len(others) == 1 else "each class"
        notes.append(f"{measure} of {subject} against {first!r}.")
    if references := coefficients.reference_levels(predictor):
        notes.append(f"Levels are against {', '.join(references)}.")
    fit = f"{100 * level:g}% intervals. Log-likelihood {statistics.log_likelihood:.2f}"
    if statistics.log_evidence is None:
        return (*notes, f"{fit}.")
    shrunk = "The prior draws the estimates toward no effect. weight_decay=0 does not."
    return (*notes, f"{fit}, log evidence {statistics.log_evidence:.2f}.", shrunk)
