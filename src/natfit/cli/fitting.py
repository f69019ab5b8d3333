"""`natfit fit`."""

from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from natfit.cli import terminal
from natfit.cli.failures import name_of
from natfit.cli.outputs import check_outputs, new_model_path
from natfit.cli.spread import Spread
from natfit.files import Examples
from natfit.files.cells import counted, quoted
from natfit.predictor import save
from natfit.report import write_report
from natfit.report.assessment import Assessment, Guess, as_truth, distribution
from natfit.report.influence import Probe
from natfit.training import Settings, Task, fit_and_assess
from natfit.training.dataset import sample

_MOST_COLUMNS_SHOWN = 40
_MOST_PROBED_ROWS = 2000


def fit(
    data: str,
    source: AbstractContextManager[tuple[Examples, Spread | None]],
    settings: Settings,
    out: Path | None,
    report: Path | None,
    as_json: bool,
) -> None:
    out = out or new_model_path(data)
    check_outputs([out, report], [data])
    with source as (examples, spread):
        _describe(examples, data)
        rows = examples.spread_counts() if settings.weight_kind == "frequency" else examples
        with terminal.progress("Fitting") as progress:
            assessment = _train(settings, rows, spread, progress)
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


def _train(
    settings: Settings, examples: Examples, spread: Spread | None, progress: terminal.Progress
) -> Assessment:
    """Not through an estimator, since importing scikit-learn takes longer than most fits."""
    settings = replace(settings, task=examples.task, verbose=progress)
    if examples.task == "regress":
        settings = replace(settings, uncertainty=True)
    features = examples.features if spread is None else spread.training_rows(examples)
    weights = examples.weights
    task = Task(features, examples.target, weights, examples.groups, examples.times)
    predictor, held_out = fit_and_assess(settings, task)
    truth = as_truth(predictor, examples.target)
    predictor.notes["distribution"] = distribution(predictor, truth, weights)
    weights = np.ones(len(truth)) if weights is None else weights
    probed = held_out.predictor_rows
    if spread is None:
        probed_features = examples.features[probed]
    else:
        probed = sample(probed, _MOST_PROBED_ROWS, np.random.default_rng(0))
        probed_features = spread.features_at(examples.recipe, examples.rows[probed])
    return Assessment(
        predictor,
        held_out.predictive,
        truth[held_out.rows],
        weights[held_out.rows],
        Guess.of(held_out.baseline, truth[held_out.rows]),
        Probe(
            held_out.predictor,
            probed_features,
            truth[probed],
            weights[probed],
            np.arange(len(probed)),
        ),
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
