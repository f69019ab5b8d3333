"""`natfit fit`."""

from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from natfit.cells.names import counted, quoted
from natfit.cli import terminal
from natfit.cli.failures import name_of
from natfit.cli.outputs import check_outputs, new_model_path
from natfit.files import FileExamples
from natfit.files.partitioned_table import PartitionedTable
from natfit.files.suspects import is_whole
from natfit.predictor import save
from natfit.report import write_report
from natfit.report.assessment import Assessment, as_truth, distribution
from natfit.report.influence import Probe
from natfit.training import Settings, Task, fit_and_assess

_MOST_COLUMNS_SHOWN = 40
_MOST_LIKELY_CLASSES = 100


def fit(
    data: str,
    source: AbstractContextManager[tuple[FileExamples, PartitionedTable | None]],
    settings: Settings,
    out: Path | None,
    report: Path | None,
    as_json: bool,
) -> None:
    out = out or new_model_path(data)
    check_outputs([out, report], [data])
    with source as (examples, spread):
        _describe(examples, data)
        with terminal.progress("Fitting") as progress:
            assessment = _train(settings, examples, spread, progress)
        result = _record(assessment, examples)
        save(assessment.predictor, out)
        if report:
            origin = f"held out from {Path(name_of(data)).name}"
            with terminal.progress("Drawing the report"):
                write_report(assessment, report, origin, examples.notes)
    if as_json:
        terminal.say_json({"model_file": str(out), "report": report and str(report), **result})
        return
    terminal.say(
        f"{result['estimator']}, scored on {counted(len(assessment.truth), 'held-out row')}:",
        *terminal.score_table(assessment.scores),
        assessment.verdict(),
        f"Saved the model to {out}" + (f" and the report to {report}" if report else ""),
    )


def _describe(examples: FileExamples, data: str) -> None:
    target, name = examples.target, quoted(examples.target_name)
    if examples.task == "classify":
        task, other = f"classify ({name} has {target.n_unique():,} classes)", "regress"
        is_debatable = target.dtype.is_numeric()
    else:
        task, other = f"regress (predict {name} as a number)", "classify"
        is_debatable = is_whole(target) and target.n_unique() <= _MOST_LIKELY_CLASSES
    if is_debatable:
        task += f"; --task {other} changes that"
    terminal.note(
        f"Read {counted(len(target), 'row')} from {name_of(data)}:",
        *terminal.column_table(examples.columns, _MOST_COLUMNS_SHOWN),
        *examples.notes,
        f"Task: {task}.",
        "",
    )


def _train(
    settings: Settings,
    examples: FileExamples,
    spread: PartitionedTable | None,
    progress: terminal.Progress,
) -> Assessment:
    """Not through an estimator, since importing scikit-learn takes longer than most fits."""
    settings = replace(settings, task=examples.task, verbose=progress)
    if examples.task == "regress":
        settings = replace(settings, uncertainty=True)
    features = examples.features if spread is None else spread.training_rows(examples)
    task = Task(features, examples.target, examples.weights, examples.groups, examples.times)
    predictor, held_out = fit_and_assess(settings, task)
    truth = as_truth(predictor, examples.target)
    weights = np.ones(len(truth)) if examples.weights is None else examples.weights
    predictor.notes["distribution"] = distribution(predictor, truth, weights)
    unseen = held_out.predictor_rows

    def features_at(rows: np.ndarray) -> pl.DataFrame:
        if spread is None:
            return examples.features[unseen[rows]]
        return spread.features_at(examples.recipe, examples.rows[unseen[rows]])

    return Assessment(
        predictor,
        held_out.predictive,
        held_out.baseline,
        truth[held_out.rows],
        held_out.weights,
        Probe(held_out.predictor, features_at, truth[unseen], weights[unseen]),
        examples.target_name,
    )


def _record(assessment: Assessment, examples: FileExamples) -> dict[str, Any]:
    """Note in the model how it was made, and return the part of that which is worth printing."""
    notes = assessment.predictor.notes
    facts = {
        "target": examples.target_name,
        "rows": len(examples.target),
        "held_out": {"rows": len(assessment.truth), **assessment.scores},
        "columns": examples.columns,
    }
    notes.update(facts, recipe=examples.recipe.to_json())
    return {
        "estimator": notes["estimator"],
        "task": examples.task,
        **facts,
        "giveaways": examples.giveaways,
        "notes": examples.notes,
    }
