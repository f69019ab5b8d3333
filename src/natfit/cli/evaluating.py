"""`natfit evaluate`."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from natfit.assessment.assessment import as_truth
from natfit.cells.names import counted, quoted
from natfit.cli import terminal
from natfit.cli.deciding import Choice, decision_facts, decision_lines
from natfit.cli.failures import name_of, reading
from natfit.cli.formulas import derived, outcomes
from natfit.cli.outputs import check_outputs
from natfit.cli.saved import Saved
from natfit.files import CellBatch, Hints, Spelling, TableFile, open_table
from natfit.files.outcome import checked_weights, labelled
from natfit.report import Assessment, assess, write_report
from natfit.tables.expressions import spelled
from natfit.tables.formula import parse


def evaluate(
    model: Path,
    data: str,
    hints: Hints,
    target: str | None,
    choice: Choice,
    report: Path | None,
    as_json: bool,
) -> None:
    check_outputs([report], [model, data])
    saved = Saved.load(model)
    saved = replace(saved, predictor=choice.for_predicting(saved.predictor))
    column = _target_column(saved, target)
    with (
        terminal.progress("Scoring"),
        reading(data),
        open_table(data, [*saved.names(), column.name], hints) as table,
    ):
        assessment, notes = _assess(saved, table, column)
    terminal.note(*notes)
    if report:
        with terminal.progress("Drawing the report"):
            write_report(assessment, report, f"of {Path(name_of(data)).name}", notes)
    rows = len(assessment.truth)
    if as_json:
        facts = {"task": saved.predictor.task, "target": column.name, "rows": rows}
        terminal.say_json(
            {**facts, **assessment.scores, **decision_facts(assessment), "notes": notes}
        )
        return
    terminal.say(
        f"{model}, scored on {counted(rows, 'row')} of {name_of(data)}:",
        *terminal.score_table(assessment.scores),
        assessment.verdict(),
        *decision_lines(assessment),
        *([f"Saved the report to {report}"] if report else []),
    )


def _target_column(saved: Saved, name: str | None) -> Spelling:
    if name in saved.names():
        raise ValueError(f"--target {quoted(name)} is one of the model's features")
    formula = saved.predictor.parameters.get("formula")
    if name is not None and derived(formula):
        raise ValueError("this model's formula names its target, so it takes no --target")
    if recorded := saved.recipe.target:
        return replace(recorded, name=name or recorded.name)
    name = name or (formula and next(iter(parse(formula).response_names), None))
    if name is None:
        raise ValueError("this model was fitted in Python; name its target with --target")
    classes = saved.predictor.classes
    is_text = classes is not None and isinstance(classes.tolist()[0], str)
    return Spelling(name, "text" if is_text else "number")


def _assess(saved: Saved, table: TableFile, target: Spelling) -> tuple[Assessment, list[str]]:
    weight = saved.recipe.weight
    weighted = [weight] if weight and table.has(weight.name) else []
    formula = derived(saved.predictor.parameters.get("formula"))
    others = [Spelling(name, "number") for name in formula.response_names[1:]] if formula else []
    reader = saved.reader(table, target, [*weighted, *others])
    batch = CellBatch.join([columns for _, columns in reader.batches()])
    notes = reader.notes() + [f"Rows are weighted by {quoted(c.name)}." for c in weighted]
    batch = batch.without(~labelled(batch[target.name], notes))
    truth = batch[target.name]
    if saved.predictor.classes is not None and formula is None:
        strangers = pl.Series(as_truth(saved.predictor, truth.values) < 0)
        if strangers.any():
            raise ValueError(
                f"{truth.locate(strangers)} is no class that the model knows; "
                f"--missing {quoted(truth.first(strangers)[1])} leaves such rows out"
            )
    weights = checked_weights(batch[weighted[0].name]) if weighted else None
    features = pl.DataFrame({name: batch.columns[name] for name in saved.names()})
    if formula is not None:
        rows, values, counts = outcomes(formula, batch.columns)
        weights = counts if weights is None else weights[rows] * (1 if counts is None else counts)
        name = spelled(formula.response[0])
        return assess(saved.predictor, features[rows], values, weights, name), notes
    assessment = assess(saved.predictor, features, truth.values, weights, target.name)
    impossible = pl.Series(np.isinf(assessment.predictive.log_density(assessment.truth)))
    if impossible.any():
        notes.append(
            f"The model rules out the true value in {counted(int(impossible.sum()), 'row')}, so "
            f"its log loss is infinite; the first is row {truth.first(impossible)[0]}."
        )
    return assessment, notes
