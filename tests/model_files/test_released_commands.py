"""Files that each release's `natfit fit` wrote, and what its other commands said of them."""

import io
import json
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from natfit.cli import main

RECORDED = {
    f"{path.parent.name}/{name}": record
    for path in sorted(Path(__file__).parent.glob("format_*/commands.json"))
    for name, record in json.loads(path.read_text("utf-8")).items()
}


@pytest.fixture(params=RECORDED)
def released(request, capsys):
    model = Path(__file__).parent / f"{request.param}.natfit"

    def run(command, *options):
        data = [] if command == "show" else [model.with_name("new.csv")]
        assert main([command, *map(str, [model, *data, *options])]) == 0
        return capsys.readouterr().out

    return run, RECORDED[request.param]


def test_it_reads_a_file_as_it_did_and_predicts_the_same(released):
    run, record = released
    now, then = (pl.read_csv(io.StringIO(text)) for text in (run("predict"), record["predict"]))
    assert_frame_equal(now, then, rel_tol=1e-6)


def test_it_scores_the_same_against_the_same_baseline(released):
    run, record = released
    scores = json.loads(run("evaluate", "--json"))
    for side, then in record["evaluate"].items():
        assert {name: scores[side][name] for name in then} == pytest.approx(then)


def test_it_remembers_how_it_was_made(released):
    run, record = released
    shown = json.loads(run("show", "--json"))
    assert {key: shown[key] for key in record["show"]} == record["show"]
