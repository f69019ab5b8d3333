"""`natfit predict`. One batch is in memory at a time."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from natfit.cells.names import quoted
from natfit.cli import terminal
from natfit.cli.cluster import running
from natfit.cli.deciding import Choice
from natfit.cli.failures import reading
from natfit.cli.outputs import check_outputs
from natfit.cli.reasons import check_explainable, reasons
from natfit.cli.saved import Saved
from natfit.distributions.base import tails
from natfit.files import CellBatch, Hints, Reader, TableFile, open_table
from natfit.files.partitioned_table import PartitionedTable
from natfit.files.predictions import as_csv, check_format, write_predictions
from natfit.files.recipe import UnseenCounts
from natfit.kernels.threads import read_ahead
from natfit.predictor import Predictor
from natfit.predictor.tally import Tally
from natfit.report.text import printable

_MOST_OUTPUT_CELLS = 2**21


@dataclass(frozen=True)
class Request:
    """Each field is the option of that name."""

    keep: Sequence[str]
    level: float
    quantiles: Sequence[float]
    device: str
    choice: Choice
    explain: int = 0


def levels(typed: str | None) -> list[float]:
    """Those of `--quantiles`, each once."""
    try:
        found = [] if typed is None else [float(word) for word in typed.split(",")]
        if all(0 < level < 1 for level in found):
            return list(dict.fromkeys(found))
    except ValueError:
        pass
    raise ValueError(f"--quantiles takes shares between 0 and 1, such as 0.1,0.9, not {typed!r}")


def predict(
    model: Path, data: str, hints: Hints, out: Path | None, request: Request, scheduler: str | None
) -> None:
    if not 0 < (level := request.level) < 1:
        raise ValueError(f"--level takes a share between 0 and 1, such as 0.9, not {level:g}")
    out = None if out == Path("-") else out
    if out:
        check_format(out)
    check_outputs([out], [model, data])
    saved = Saved.load(model)
    saved = replace(saved, predictor=request.choice.for_predicting(saved.predictor))
    if request.quantiles and saved.predictor.classes is not None:
        raise ValueError("--quantiles needs a model of a number, but this one predicts classes")
    check_explainable(saved.predictor, request.explain)
    on_screen, tally = out is None and sys.stdout.isatty(), Tally()
    with (
        nullcontext() if scheduler is None else running(scheduler),
        reading(data),
        open_table(data, saved.names(), hints) as table,
        terminal.progress("Predicting", shown=not on_screen) as progress,
        read_ahead((reader := saved.reader(table)).batches()) as batches,
    ):
        if scheduler is None:
            frames = _frames(saved.predictor, request, table, batches, tally, progress)
        else:
            spread = PartitionedTable.of_parquet(data, hints)
            frames = _cluster_frames(saved, request, spread, reader, tally, progress)
        if out:
            write_predictions(frames, out)
        else:
            _print(as_csv(frames), on_screen)
    terminal.note(*reader.notes(), *tally.notes())


def _frames(
    predictor: Predictor,
    request: Request,
    table: TableFile,
    batches: Iterable[tuple[CellBatch, CellBatch]],
    tally: Tally,
    progress: terminal.Progress,
) -> Iterator[pl.DataFrame]:
    kept = list(dict.fromkeys(name for names in request.keep for name in table.find_each(names)))
    for cells, features in batches:
        copies = {name: cells[name].values for name in kept}
        yield from _predictions(predictor, features.columns, copies, request, tally)
        progress(table.fraction_read(), "Predicting")


def _cluster_frames(
    saved: Saved,
    request: Request,
    spread: PartitionedTable,
    reader: Reader,
    tally: Tally,
    progress: terminal.Progress,
) -> Iterator[pl.DataFrame]:
    """Workers read and predict. Their predictions pass through here, to be written in order."""

    def work(table: TableFile) -> tuple[list[pl.DataFrame], UnseenCounts, Tally]:
        own, counts = saved.reader(table), Tally()
        frames = _frames(saved.predictor, request, table, own.batches(), counts, lambda *_: None)
        return list(frames), own.unseen, counts

    for index, (frames, unseen, counts) in enumerate(spread.each(work), 1):
        reader.count_unseen(unseen)
        tally.add(counts)
        yield from frames
        progress(index / len(spread.parts), "Predicting")


def _predictions(
    predictor: Predictor,
    features: dict[str, pl.Series],
    copies: dict[str, pl.Series],
    request: Request,
    tally: Tally,
) -> Iterator[pl.DataFrame]:
    frame = pl.DataFrame(features)
    classes = predictor.classes
    step = _MOST_OUTPUT_CELLS // (4 + len(request.quantiles) if classes is None else len(classes))
    for start in range(0, frame.height, step):
        columns = _outputs(predictor, frame.slice(start, step), request, tally)
        for name, values in copies.items():
            if name in columns:
                raise ValueError(f"--keep {quoted(name)}: a column of predictions has that name")
            columns[name] = values.slice(start, step)
        yield pl.DataFrame(columns)


def _outputs(
    predictor: Predictor, features: pl.DataFrame, request: Request, tally: Tally
) -> dict[str, pl.Series]:
    predictive = predictor.predictive(features, request.device, tally)
    if predictor.classes is None:
        names = ("prediction", "std", "lower", "upper", *(f"q_{q}" for q in request.quantiles))
        quantiles = predictive.quantile([*tails(request.level), *request.quantiles])
        arrays = (predictive.mean, predictive.std, *quantiles.T)
        columns = dict(zip(names, map(pl.Series, arrays), strict=True))
        return columns | reasons(predictor, features, request.explain, request.device, None)
    classes, probabilities = predictor.classes.tolist(), predictive.probabilities
    predicted = predictive.predicted(predictor.decision)
    columns = {"prediction": pl.Series(classes).gather(predicted)}
    for label, values in zip(classes, probabilities.T, strict=True):
        columns[f"p_{label}"] = pl.Series(values)
    return columns | reasons(predictor, features, request.explain, request.device, predicted)


def _print(blocks: Iterable[bytes], on_screen: bool) -> None:
    for block in blocks:
        if on_screen:
            print("\n".join(map(printable, block.decode().removesuffix("\n").split("\n"))))
        else:
            sys.stdout.buffer.write(block)
