"""The arguments that several commands share."""

import codecs
import functools
import inspect
import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

if TYPE_CHECKING:
    from natfit.files import Hints

Data = Annotated[
    str,
    Argument(
        metavar="DATA",
        help="A CSV, TSV, JSON, Parquet or xlsx file, compressed or not; several Parquet files, "
        "as 'parts/*.parquet'; or - for standard input.",
    ),
]
Model = Annotated[Path, Argument(metavar="MODEL", help="A model file.")]
Report = Annotated[Path | None, Option(metavar="FILE.html", help="Write a report.")]
Device = Annotated[str | None, Option(metavar="NAME", help="cpu or cuda.")]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Work on the Dask cluster with this scheduler.")
]
Positive = Annotated[
    str | None, Option(metavar="CLASS", help="The class of interest. Of two, by default the rarer.")
]
Threshold = Annotated[
    float | None, Option(metavar="P", help="Predict that class from this probability up.")
]
Costs = Annotated[
    str | None,
    Option(metavar="FALSE_ALARM,MISS", help="Set the threshold by two costs, such as 1,10."),
]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
_LAST_ROW = 2**62


def column_option(text: str) -> Any:
    return Option(metavar="COLUMN", help=text)


def _hints(
    header: Annotated[
        int | None, Option(metavar="ROW", min=0, help="The row of column names; 0 for none.")
    ] = None,
    skip_rows: Annotated[
        list[str] | None, Option(metavar="ROWS", help="Rows to leave out, such as 2,340-345.")
    ] = None,
    keep_rows: Annotated[
        list[str] | None,
        Option(metavar="ROWS", help="Rows that are data although they look odd, or 'all'."),
    ] = None,
    missing: Annotated[
        list[str] | None, Option(metavar="WORD", help="Another way that gaps are written.")
    ] = None,
    decimal: Annotated[
        Literal["point", "comma"] | None, Option(help="The decimal mark, where 1.234 is unclear.")
    ] = None,
    dates: Annotated[
        Literal["dmy", "mdy", "ymd"] | None, Option(help="The order of day, month and year.")
    ] = None,
    percent: Annotated[
        Literal["points", "fraction"] | None,
        Option(help="Whether 50% is 50 or 0.5 where it has no sign."),
    ] = None,
    any_currency: Annotated[
        bool, Option("--any-currency", help="Read amounts as they stand, whatever their currency.")
    ] = False,
    separator: Annotated[
        str | None, Option(metavar="CHARACTER", help="What separates cells, such as ';' or 'tab'.")
    ] = None,
    encoding: Annotated[
        str | None, Option(metavar="NAME", help="Other than UTF-8, UTF-16 or Windows-1252.")
    ] = None,
    sheet: Annotated[str | None, Option(metavar="NAME", help="The workbook's sheet.")] = None,
) -> "Hints":
    from natfit.files import Hints

    return Hints(
        header=header,
        skip_rows=_rows("--skip-rows", skip_rows),
        keep_rows=_rows("--keep-rows", keep_rows),
        missing=tuple(word.strip() for word in missing or ()),
        decimal=decimal,
        dates=dates,
        percent=percent,
        any_currency=any_currency,
        separator=_separator(separator),
        encoding=_encoding(encoding),
        sheet=sheet,
    )


def takes_hints(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options that settle how a file is read, gathered as its `hints`."""
    shared = inspect.signature(_hints).parameters
    own = inspect.signature(command).parameters

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        hints = _hints(**{name: arguments.pop(name) for name in shared})
        command(hints=hints, **arguments)

    parameters = [p for p in (*own.values(), *shared.values()) if p.name != "hints"]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {p.name: p.annotation for p in parameters}
    return run


def _rows(option: str, lists: list[str] | None) -> tuple[range, ...]:
    parts = ",".join(lists).replace("all", "1-").split(",") if lists else []
    for part in parts:
        if not _range(part):
            raise ValueError(f"{option} takes rows such as 2,340-345, not {part!r}")
    return tuple(map(_range, parts))


def _range(text: str) -> range:
    """Empty unless it is a row, or rows from one to a later one or to the end."""
    if not (found := re.fullmatch(r"\s*(\d{1,18})(-(\d{0,18}))?\s*", text)):
        return range(0)
    last = (found[3] or _LAST_ROW) if found[2] else found[1]
    return range(int(found[1]), int(last) + 1)


def _separator(separator: str | None) -> str | None:
    if separator in ("tab", "\\t"):
        return "\t"
    if separator is not None and not re.fullmatch(r"[\t !#-~]", separator):
        raise ValueError(f"--separator takes one ASCII character or 'tab', not {separator!r}")
    return separator


def _encoding(name: str | None) -> str | None:
    try:
        return name and codecs.lookup(name).name
    except LookupError:
        raise ValueError(f"--encoding {name!r} is unknown; try cp1251 or shift_jis, say") from None
