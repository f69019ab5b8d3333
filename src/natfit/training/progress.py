"""Telling the user how far a fit has got."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any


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
    """Nothing, the user's own callable, or a bar on standard error."""
    if callable(verbose) or not verbose:
        yield Progress(verbose or None)
        return
    import rich.console
    import rich.progress

    with rich.progress.Progress(console=rich.console.Console(stderr=True)) as bar:
        task = bar.add_task("Fitting", total=1)
        yield Progress(lambda done, text: bar.update(task, completed=done, description=text))
        bar.update(task, completed=1, description="Fitted")
