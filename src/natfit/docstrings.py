"""Describing a parameter once, for all the docstrings that share it."""

import inspect
import re
import textwrap
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

Documented = TypeVar("Documented", bound=Callable[..., Any])


def parameter_table(text: str) -> dict[str, str]:
    """Numpydoc entries, each a line `name : type` and an indented description, by their names."""
    entries = re.split(r"\n(?=\S)", textwrap.dedent(text).strip())
    return {entry.partition(" : ")[0]: entry for entry in entries}


def documented(table: Mapping[str, str], **passages: str) -> Callable[[Documented], Documented]:
    """Replace a docstring's line `{shared}` with the table's entries for its other parameters.

    They come in the signature's order, and each gets its default from there. Each of
    `passages` replaces its own name in braces.
    """

    def fill(target: Documented) -> Documented:
        text = inspect.cleandoc(target.__doc__ or "")  # Python's -OO drops docstrings.
        function = vars(target)["__init__"] if isinstance(target, type) else target
        entries = [
            _with_default(table[name], parameter.default)
            for name, parameter in inspect.signature(function).parameters.items()
            if name in table and f"\n{name} : " not in text
        ]
        for name, passage in (passages | {"shared": "\n".join(entries)}).items():
            text = text.replace(f"{{{name}}}", textwrap.dedent(passage).strip())
        target.__doc__ = text
        return target

    return fill


def _with_default(entry: str, default: Any) -> str:
    if default is inspect.Parameter.empty:
        return entry
    note = "optional" if default is None else f"default={default!r}".replace("'", '"')
    return entry.replace("\n", f", {note}\n", 1)
