"""Telling the user how far a fit has got."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from html import escape
from typing import Any

_SECONDS_PER_FRAME = 0.1  # A notebook's server drops messages that come too fast.


@dataclass(frozen=True)
class Progress:
    """Reports on the span of the whole job from `start` to `end`."""

    report: Callable[[float, str], None] | None = None
    start: float = 0.0
    end: float = 1.0

    def __call__(self, fraction: float, description: str) -> None:
        if self.report is not None:
            self.report(self._at(min(fraction, 1)), description)

    def part(self, index: float, count: float, size: float = 1) -> "Progress":
        return Progress(self.report, self._at(index / count), self._at((index + size) / count))

    def _at(self, fraction: float) -> float:
        return self.start + fraction * (self.end - self.start)


@contextmanager
def reporting(verbose: Any) -> Iterator[Progress]:
    """Nothing, the user's own callable, or a bar: in a notebook's cell, or on standard error."""
    if callable(verbose) or not verbose:
        yield Progress(verbose or None)
        return
    import rich.console
    import rich.progress

    if (console := rich.console.Console(stderr=True)).is_jupyter:
        yield Progress(cell := _NotebookBar())
        cell.show(1, "Fitted")
        return
    with rich.progress.Progress(console=console) as bar:
        task = bar.add_task("Fitting", total=1)
        yield Progress(lambda done, text: bar.update(task, completed=done, description=text))
        bar.update(task, completed=1, description="Fitted")


class _NotebookBar:
    """Plain HTML, which every notebook shows. Rich's own bar would need ipywidgets."""

    def __init__(self) -> None:
        from IPython.display import DisplayHandle

        self._handle: Any = DisplayHandle()
        self._handle.display(self._frame(0, "Fitting"), raw=True)
        self._shown_at = time.monotonic()

    def __call__(self, done: float, text: str) -> None:
        if time.monotonic() > self._shown_at + _SECONDS_PER_FRAME:
            self.show(done, text)

    def show(self, done: float, text: str) -> None:
        self._shown_at = time.monotonic()
        self._handle.update(self._frame(done, text), raw=True)

    @staticmethod
    def _frame(done: float, text: str) -> dict[str, str]:
        words = f"{done:.0%} {text}"
        bar = f'<progress value="{done:.3f}"></progress> {escape(words)}'
        return {"text/plain": words, "text/html": bar}
