"""`natfit fit`."""

from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from natfit.assessment import Assessment, fit_and_assess
from natfit.assessment.assessment import as_truth
from natfit.cells.names import counted, quoted
from natfit.cli import terminal
from natfit.cli.deciding import Choice, decision_facts, decision_lines
from natfit.cli.failures import name_of
from natfit.cli.formulas import derived, with_left_side
from natfit.cli.outputs import check_outputs, new_model_path
from natfit.cli.showing import summary_lines
from natfit.files import FileExamples
from natfit.files.outcome import are_counts
from natfit.files.partitioned_table import PartitionedTable
from natfit.files.suspects import is_whole
from natfit.inference.tables import summary_of
from natfit.model.likelihoods.constant import marginal_beside
from natfit.predictor.records import Provenance
from natfit.report import write_report
from natfit.report.text import likelihood_words
from natfit.storage import save
from natfit.tables.encoding import FrameEncoding
from natfit.tables.offsets import offsets_in
from natfit.training import FitArguments, Settings

_MOST_COLUMNS_SHOWN = 40
_MOST_LIKELY_CLASSES = 100


def fit(
    data: str,
    source: AbstractContextManager[tuple[FileExamples, PartitionedTable | None]],
    settings: Settings,
    formula: str | None,
    choice: Choice,
    out: Path | None,
    report: Path | None,
    as_json: bool,
) -> None:
    out = out or new_model_path(data)
    check_outputs([out, report], [data])
    with source as (examples, spread):
        rows, parsed = len(examples.target), derived(formula)
        if parsed is not None:
            examples = with_left_side(examples, parsed, is_in_memory=spread is None)
            if len(parsed.response) == 2:
                settings = replace(settings, weight_kind="frequency")
        choice.check(examples)
        _describe(examples, data, rows, parsed is not None)
        with terminal.progress("Fitting") as progress:
            assessment = choice.for_saving(_train(settings, examples, spread, progress))
        if formula is not None:  # The fit had only its right side.
            parameters = assessment.predictor.parameters | {"formula": formula}
            predictor = replace(assessment.predictor, parameters=parameters)
            assessment = replace(assessment, predictor=predictor)
        save(assessment.predictor, out)
        if report:
            origin = f"held out from {Path(name_of(data)).name}"
            with terminal.progress("Drawing the report"):
                write_report(assessment, report, origin, examples.notes)
    if as_json:
        files = {"model_file": str(out), "report": report and str(report)}
        terminal.say_json(files | _result(assessment, examples))
        return
    if examples.task == "regress":
        words = likelihood_words(assessment.predictor.describe()["likelihood"])
        terminal.note(f"Likelihood: {words}; --loss changes that.", "")
    if formula is not None:
        terminal.say(*summary_lines(summary_of(assessment.predictor)), "")
    terminal.say(
        *terminal.held_out_tables(
            f"{assessment.predictor.estimator}, scored", assessment.describe()
        ),
        assessment.verdict(),
        *decision_lines(assessment),
        f"Saved the model to {out}" + (f" and the report to {report}" if report else ""),
    )


def _describe(examples: FileExamples, data: str, rows: int, is_settled: bool) -> None:
    target, name = examples.target, quoted(examples.target_name)
    if examples.task == "classify":
        task, other = f"classify ({name} has {target.n_unique():,} classes)", "regress"
        is_debatable = target.dtype.is_numeric()
    else:
        is_debatable = is_whole(target) and target.n_unique() <= _MOST_LIKELY_CLASSES
        kind = "count" if is_debatable and are_counts(target) else "number"
        task, other = f"regress (predict {name} as a {kind})", "classify"
    if is_debatable and not is_settled:
        task += f"; --task {other} changes that"
    terminal.note(
        f"Read {counted(rows, 'row')} from {name_of(data)}:",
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
    spellings = {column.name: column for column in examples.recipe.features}
    levels = [n for n, own in spellings.items() if own.kind == "text" and n not in examples.text]
    roles: dict[str, Any] = {"categorical": levels or None, "text": examples.text or None}
    roles |= examples.offsets
    settings = replace(settings, task=examples.task, verbose=progress, **roles)
    if examples.task == "regress":
        settings = replace(settings, uncertainty=True)
    features = examples.features if spread is None else spread.training_rows(examples)
    beside = examples.weights, examples.groups, examples.times
    arguments = FitArguments(features, examples.target, *beside, left_out=examples.left_out)
    assessment = fit_and_assess(settings, arguments)

    def features_at(rows: np.ndarray) -> pl.DataFrame:
        if spread is None:
            return examples.features[rows]
        return spread.features_at(examples.recipe, examples.rows[rows])

    assessment = replace(assessment, probe=replace(assessment.probe, features_at=features_at))
    encoding, provenance = assessment.predictor.encoding, _provenance(assessment, examples)
    assert isinstance(encoding, FrameEncoding)
    predictor = replace(
        assessment.predictor,
        encoding=encoding.spelled(spellings, examples.unused),
        provenance=provenance,
    )
    return replace(assessment, predictor=predictor, target=examples.target_name)


def _provenance(assessment: Assessment, examples: FileExamples) -> Provenance:
    predictor, probe, offsets = assessment.predictor, assessment.probe, None
    truth = as_truth(predictor, examples.target)
    weights = np.ones(len(truth)) if examples.weights is None else examples.weights
    if examples.offsets:  # The features of every row may not be in memory.
        offsets = offsets_in(predictor.encoding, probe.features_at(probe.rows))
        truth, weights = probe.truth, probe.weights
    return Provenance(
        target=examples.target_name,
        rows=len(examples.target),
        held_out=assessment.describe(),
        columns=examples.columns,
        marginal=marginal_beside(predictor.likelihood, offsets, predictor.target, truth, weights),
        recipe=examples.recipe,
    )


def _result(assessment: Assessment, examples: FileExamples) -> dict[str, Any]:
    made = assessment.predictor.provenance
    return {
        "estimator": assessment.predictor.estimator,
        "task": examples.task,
        "likelihood": assessment.predictor.describe()["likelihood"],
        **{key: getattr(made, key) for key in ("target", "rows", "held_out", "columns")},
        **decision_facts(assessment),
        "giveaways": examples.giveaways,
        "notes": examples.notes,
    }
