"""`natfit fit`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from natfit.cli import terminal
from natfit.cli.failures import name_of, reading
from natfit.cli.outputs import check_outputs, new_model_path
from natfit.files import Examples, Hints, Roles, open_table, read_examples
from natfit.files.cells import counted, quoted
from natfit.predictor import save
from natfit.report import write_report
from natfit.report.assessment import Assessment, Guess, as_truth, distribution
from natfit.report.influence import Probe
from natfit.training import Settings, Task, fit_and_assess

_MOST_COLUMNS_SHOWN = 40


def fit(
    data: str,
    hints: Hints,
    roles: Roles,
    settings: Settings,
    out: Path | None,
    report: Path | None,
    as_json: bool,
) -> None:
    out = out or new_model_path(data)
    check_outputs([out, report], [data])
    with (
        terminal.progress("Reading"),
        reading(data),
        open_table(data, [roles.target], hints) as table,
    ):
        examples = read_examples(table, roles)
    _describe(examples, data)
    with terminal.progress("Fitting") as progress:
        counted_rows = settings.weight_kind == "frequency"
        assessment = _train(
            settings, examples.spread_counts() if counted_rows else examples, progress
        )
    result = _record(assessment, examples)
    save(assessment.predictor, out)
    if report:
        with terminal.progress("Drawing the report"):
            write_report(
                assessment, report, f"held out from {Path(name_of(data)).name}", examples.notes
            )
    if as_json:
        terminal.say_json({"model_file": str(out), "report": report and str(report), **result})
        return
    terminal.say(
        f"{result['estimator']}, scored on {counted(len(assessment.truth), 'held-out row')}:",
        *terminal.score_table(assessment.scores),
        assessment.verdict(),
        f"Saved the model to {out}" + (f" and the report to {report}" if report else ""),
    )


def _describe(examples: Examples, data: str) -> None:
    target = examples.target
    if examples.task == "regress":
        task = f"regress (predict {quoted(examples.target_name)} as a number)"
    else:
        task = f"classify ({quoted(examples.target_name)} has {target.n_unique():,} classes)"
    if target.dtype.is_numeric() and target.n_unique() <= 100:
        task += f"; --task {'regress' if examples.task == 'classify' else 'classify'} changes that"
    terminal.note(
        f"Read {counted(len(target), 'row')} from {name_of(data)}:",
        *terminal.column_table(examples.columns, _MOST_COLUMNS_SHOWN),
        *examples.notes,
        f"Task: {task}.",
        "",
    )


def _train(settings: Settings, examples: Examples, progress: terminal.Progress) -> Assessment:
    """Not through an estimator, since importing scikit-learn takes longer than most fits."""
    settings = replace(settings, task=examples.task, verbose=progress)
    if examples.task == "regress":
        settings = replace(settings, uncertainty=True)
    features, weights = examples.features, examples.weights
    task = Task(features, examples.target, weights, examples.groups, examples.times)
    predictor, held_out = fit_and_assess(settings, task)
    truth = as_truth(predictor, examples.target)
    predictor.notes["distribution"] = distribution(predictor, truth, weights)
    weights = np.ones(len(truth)) if weights is None else weights
    return Assessment(
        predictor,
        held_out.predictive,
        truth[held_out.rows],
        weights[held_out.rows],
        Guess.of(held_out.baseline, truth[held_out.rows]),
        Probe(held_out.predictor, features, truth, weights, held_out.predictor_rows),
        examples.target_name,
    )


def _record(assessment: Assessment, examples: Examples) -> dict[str, Any]:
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
