"""Results for standard output; notes and progress for standard error. Users' text stays inert."""

import json
import math
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from rich.cells import cell_len

from natfit.report.text import labelled_scores, printable, score_rows

Progress = Callable[[float, str], None]
_WIDEST_CELL = 60


def say(*lines: str) -> None:
    for line in lines:
        print(printable(line))


def note(*lines: str) -> None:
    for line in lines:
        print(printable(line), file=sys.stderr)


def say_json(result: Mapping[str, Any]) -> None:
    print(json.dumps(_finite(result), indent=2))


def _finite(value: Any) -> Any:
    """JSON has no NaN or infinity."""
    if isinstance(value, Mapping):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_finite, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


def table(rows: Sequence[Sequence[str]], figures: bool = False) -> list[str]:
    """Aligned lines. With `figures`, every column but the first is set to the right."""
    cells = [[printable(cell, _WIDEST_CELL) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]

    def padded(position: int, cell: str) -> str:
        space = " " * (widths[position] - cell_len(cell))
        return space + cell if figures and position else cell + space

    return ["  ".join(["", *map(padded, range(len(row)), row)]).rstrip() for row in cells]


def column_table(columns: Sequence[Mapping[str, str]], most: int | None = None) -> list[str]:
    """How each column was read. Past `most`, ordinary features are only counted."""
    shown = [c for i, c in enumerate(columns) if not most or i < most or c["use"] != "feature"]
    rows = [(column["name"], column["use"], column["read"]) for column in shown]
    lines = table([("Column", "Use", "Read as"), *rows])
    if len(shown) < len(columns):
        lines.append(f"  and {len(columns) - len(shown):,} more features; natfit show lists them")
    return lines


def score_table(scores: Mapping[str, Any]) -> list[str]:
    return table([("", "Model", "Baseline"), *score_rows(scores)], figures=True)


def held_out_tables(opening: str, held_out: Mapping[str, Any]) -> Iterator[str]:
    for index, (rows, scores) in enumerate(labelled_scores(held_out)):
        yield f"{'Scored again' if index else opening} on {rows}:"
        yield from score_table(scores)


@contextmanager
def progress(description: str, shown: bool = True) -> Iterator[Progress]:
    """A bar that vanishes when the work is done, and only on a terminal."""
    if not (shown and sys.stderr.isatty()):
        yield lambda fraction, description: None
        return
    from rich import progress as bars
    from rich.console import Console

    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TimeElapsedColumn(),
    )
    console = Console(stderr=True)
    with bars.Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(description, total=None)
        yield lambda done, text: bar.update(task, total=1, completed=done, description=text)
