"""What every plot shares: colours, axes, and labels that show users' text as it is."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from natfit.report.text import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's palette, which survives colour blindness.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00")
BLUE, GREY = COLOURS[0], "#8a8f98"


def new_axes(ax: "Axes | None", size: tuple[float, float] = (4.4, 3.4)) -> "Axes":
    if ax is None:
        from matplotlib.figure import Figure

        ax = Figure(size, layout="constrained").subplots()
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def short(text: object, width: int = 24) -> str:
    return printable(text, width)


# Without `parse_math=False`, Matplotlib typesets whatever a label holds between dollar signs.
def label(ax: "Axes", x: str, y: str) -> None:
    ax.set_xlabel(x, parse_math=False)
    ax.set_ylabel(y, parse_math=False)


def name_rows(ax: "Axes", names: list[str]) -> None:
    ax.set_yticks(range(len(names)), names, parse_math=False)
    ax.set_ylim(len(names) - 0.5, -0.5)


def legend(ax: "Axes", drawn: Iterable[Any], names: list[str]) -> None:
    # It grows to the left, over any names of rows, since nothing lies to the right of the axes.
    place: dict[str, Any] = {"loc": "lower right", "bbox_to_anchor": (1, 1)}
    columns = 3 if max(map(len, names)) <= 12 else 2
    box = ax.legend(drawn, names, ncols=columns, frameon=False, fontsize=8, **place)
    for text in box.get_texts():
        text.set_parse_math(False)
