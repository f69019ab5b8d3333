"""Choosing where a table is worked on: in memory, streamed by Dask, or on a cluster."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from natfit.cli import terminal
from natfit.cli.failures import reading
from natfit.files import FileExamples, Hints, Reader, Roles, TableFile, open_table, read_examples
from natfit.files.examples import data_rows
from natfit.files.limits import CELLS_IN_MEMORY, MEMORY_PER_CELL
from natfit.files.parquet import ParquetParts, is_parquet, is_pattern
from natfit.files.partitioned_table import PartitionedTable
from natfit.kernels.limits import memory_limit

_CONNECT_SECONDS = 4
_WORKER_SECONDS = 10


@contextmanager
def running(scheduler: str | None, memory: float | None = None) -> Iterator[None]:
    """Dask's work goes to `scheduler`, or else to threads, and keeps at most `memory` bytes."""
    if find_spec("dask") is None or find_spec("distributed") is None:
        need = "--scheduler" if scheduler else "a table too large for memory"
        raise ValueError(f"{need} needs Dask: install natfit's [dask] extra")
    import dask

    with ExitStack() as stack:
        if memory is not None:
            stack.enter_context(dask.config.set({"natfit.memory": memory}))
        if scheduler is not None:
            stack.enter_context(_connected(scheduler))
        yield


@contextmanager
def _connected(address: str) -> Iterator[None]:
    from distributed import Client, KilledWorker

    try:
        client = Client(address, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        reason = "nothing answered" if isinstance(error, OSError) else str(error)
        raise ValueError(
            f"cannot reach a Dask scheduler at {address} ({reason}); `dask scheduler` prints its "
            "address when it starts"
        ) from None
    with client:
        try:
            client.wait_for_workers(1, timeout=_WORKER_SECONDS)
        except TimeoutError:
            raise ValueError(f"the scheduler has no worker; run `dask worker {address}`") from None
        try:
            yield
        except KilledWorker:
            raise ValueError("the workers keep dying; their logs say why") from None


@contextmanager
def open_examples(
    data: str, hints: Hints, roles: Roles, scheduler: str | None, memory: float | None
) -> Iterator[tuple[FileExamples, PartitionedTable | None]]:
    """A training file's examples, and where their features lie if they are not in memory."""
    with ExitStack() as stack:
        if scheduler is not None:  # An address that is wrong should be heard of first.
            stack.enter_context(running(scheduler, memory))
        with (
            terminal.progress("Reading"),
            reading(data),
            open_table(data, [roles.target], hints) as table,
        ):
            room = min(memory_limit(), CELLS_IN_MEMORY * MEMORY_PER_CELL)
            is_large = table.bytes_to_fit() > (room if memory is None else memory)
            if is_large and scheduler is None:
                stack.enter_context(running(None, memory))
            if scheduler is not None or (is_large and (is_pattern(data) or is_parquet(data))):
                partitioned = PartitionedTable.of_parquet(data, hints)
                examples = partitioned.examples(roles, table.notes)
            elif is_large:
                folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="natfit-"))
                examples, partitioned = _from_copy(table, roles, Path(folder))
            else:
                examples, partitioned = read_examples(table, roles), None
        yield examples, partitioned


def _from_copy(
    table: TableFile, roles: Roles, folder: Path
) -> tuple[FileExamples, PartitionedTable]:
    """A table that can be gone through only once is first copied to Parquet files."""
    parts = ParquetParts.copied(data_rows(table, roles, table.batches()), table.separator, folder)
    partitioned = PartitionedTable.of(parts, table.hints)
    examples = partitioned.examples(roles, table.notes)
    # Only a pass in order can find a row of sums, or parts that are spelled unlike each other.
    copy = TableFile(replace(parts.grid(), typed_by_hand=table.typed_by_hand), table.hints)
    columns = filter(None, [*examples.recipe.features, examples.recipe.target])
    for _ in Reader(copy, list(columns), {}, table.separator).batches():
        pass
    return examples, partitioned
