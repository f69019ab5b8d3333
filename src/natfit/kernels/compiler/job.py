"""What a kernel is compiled for, and what it is told on each call."""

from enum import Enum
from typing import Any, NamedTuple

from natfit.kernels.compiler.memory import Spacing
from natfit.kernels.compiler.program import Specialization

VECTOR_BYTES = 64  # Wider vectors hide the latency of a polynomial, but use up the registers.
ROW_VECTORS = 2  # Per-row arithmetic is one long chain. More vectors overlap, but waste more lanes.
TILE_ROWS = 1024  # The most rows in a tile. More would spread its set-up, and crowd the cache.
TILE_VECTORS = 128  # A larger tile would leave the nearest cache before its next pass.
# So many vectors are summed in the working precision, before the sum moves to double precision.
# Longer blocks are quicker, and round more.
ALONG_BLOCK, ACROSS_BLOCK = 64, 16
FOLDED_VECTORS = 16  # How wide folding makes a narrow array. Wider leaves more sums to merge.
SLOT_BYTES = 8
ALL_STAGES = -1

Arrays = tuple[Any, ...]


class Direction(Enum):
    ALONG = "a vector is a stretch of one row"
    ACROSS = "a vector is one column of several rows"
    PACKED = "as ACROSS, on a transposed copy of a tile of short rows"
    UNROLLED = "as ACROSS, with every column of very short rows in registers at once"


class Access(NamedTuple):
    spacing: Spacing
    piece: int = 1  # How many adjacent columns are transposed at once.
    unit_stride: int | None = None  # 0 if columns are known to be adjacent, and 1 if rows are.


class Variant(NamedTuple):
    """Each variant is one compiled kernel. No size is part of it, but that of unrolled rows."""

    specialization: Specialization
    direction: Direction
    lanes: int
    unrolled_length: int
    outer_dimensions: int
    accesses: tuple[tuple[int, Access], ...]  # By the number of the array.


class Job(NamedTuple):
    """The head of an int64 array. The outer sizes follow, then each array's strides in bytes.

    The batch is `rows` long in one dimension, which is cut into tiles, and may have outer ones.
    """

    stage: Any  # Split rows run one pass at a time, and then the stage that writes the results.
    slots: Any  # The address at which their values wait meanwhile.
    first_tile: Any
    last_tile: Any
    start: Any  # The columns to visit.
    stop: Any
    length: Any
    count: Any
    rows: Any
    tile_rows: Any
    width: Any  # `tile_rows`, rounded up to whole vectors.
    tiles_per_run: Any
