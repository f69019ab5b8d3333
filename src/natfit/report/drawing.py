"""What every plot shares: colours, axes, and labels that show users' text as it is."""

import textwrap
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from rich.cells import cell_len, set_cell_size

from natfit.report.text import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis

# Okabe and Ito's palette, which survives colour blindness.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00")
BLUE, ORANGE, GREY = *COLOURS[:2], "#8a8f98"
_LETTERS_PER_INCH = 11  # Of a figure's height, that a line of its y label may have.
_LONG_NAME = 10  # Longer names of rows push the axes right, and a centred label out of the figure.


def new_axes(ax: "Axes | None", size: tuple[float, float] = (4.4, 3.4)) -> "Axes":
    from natfit.report.ticks import RoomyLocator

    if ax is None:
        from matplotlib.figure import Figure

        ax = Figure(size, layout="constrained").subplots()
    ax.spines[["top", "right"]].set_visible(False)
    if ax.get_xscale() == "linear":
        ax.xaxis.set_major_locator(RoomyLocator())
    return ax


def whole_ticks(ax: "Axes") -> None:
    from natfit.report.ticks import RoomyLocator

    ax.xaxis.set_major_locator(RoomyLocator(integer=True))


def as_percent(*axes: "Axis") -> None:
    """Mark shares as percentages, and leave any ticks that are no share unmarked."""
    for axis in axes:
        axis.set_major_formatter(lambda at, _: f"{100 * at:z.6g}%" * bool(-1e-12 < at < 1 + 1e-12))


def short(text: object, width: int = 24) -> str:
    """At most `width` letters wide, where a Chinese or Japanese character counts as two."""
    shown = printable(text)
    return shown if cell_len(shown) <= width else f"{set_cell_size(shown, width - 1)}…"


# Without `parse_math=False`, Matplotlib typesets whatever a label holds between dollar signs.
def label(ax: "Axes", x: str, y: str) -> None:
    ax.set_xlabel(x, parse_math=False)
    figure = ax.get_figure(root=True)
    assert figure is not None
    width = round(_LETTERS_PER_INCH * figure.get_figheight() * len(y) / (cell_len(y) or 1)) or 1
    ax.set_ylabel(textwrap.fill(y, width), parse_math=False)


def name_rows(ax: "Axes", names: list[str]) -> None:
    ax.set_yticks(range(len(names)), names, parse_math=False)
    ax.set_ylim(len(names) - 0.5, -0.5)
    if max(map(cell_len, names), default=0) > _LONG_NAME:
        ax.set_xlabel(ax.get_xlabel(), loc="right")


def legend(ax: "Axes", drawn: Iterable[Any], names: list[str]) -> None:
    # It grows to the left, over any names of rows, since nothing lies to the right of the axes.
    place: dict[str, Any] = {"loc": "lower right", "bbox_to_anchor": (1, 1)}
    columns = 3 if max(map(cell_len, names)) <= 12 else 2
    box = ax.legend(drawn, names, ncols=columns, frameon=False, fontsize=8, **place)
    for text in box.get_texts():
        text.set_parse_math(False)
