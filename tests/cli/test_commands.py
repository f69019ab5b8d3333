import json
import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn import metrics

import natfit as library
from natfit.files import delimited

LINEAR = ("--model", "linear", "--out", "m.natfit")


@pytest.fixture
def frame(penguins):
    return pl.read_csv(penguins, null_values="NA")


def test_fit_says_how_it_read_and_how_well_it_did(fitted):
    _, result = fitted("species")
    assert "text, 2 levels, 11 gaps" in result.err
    assert "Task: classify ('species' has 3 classes)" in result.err
    for word in ("Baseline", "Log loss", "Accuracy", "AUC", "clearly beats"):
        assert word in result.out
    assert "\x1b" not in result.out + result.err


@pytest.mark.parametrize(
    "options", [(), ("--hidden", "16,8"), ("--model", "linear", "--weight-decay", "1")], ids=str
)
def test_each_model_learns_the_species(natfit, penguins, frame, options):
    result = natfit("fit", penguins, "--target", "SPECIES", "--json", *options)
    held_out = json.loads(result.out)["held_out"]
    assert held_out["model"]["loss"] < 0.2
    assert held_out["baseline"]["loss"] == pytest.approx(1.05, abs=0.03)
    predictions = natfit("predict", "penguins.natfit", penguins).frame()
    assert predictions.columns == ["prediction", "p_Adelie", "p_Chinstrap", "p_Gentoo"]
    assert (predictions["prediction"] == frame["species"]).mean() > 0.97
    members = natfit("show", "penguins.natfit").out.split("Members:\n")[1].split("\n\n")[0]
    assert 2 <= len(members.splitlines()) <= 5
    assert sum(map(int, re.findall(r"(\d+)%", members))) == pytest.approx(100, abs=2)


def test_predictions_equal_pythons(natfit, penguins, fitted, frame):
    model, _ = fitted("body_mass_g")
    predictions = natfit("predict", model, penguins, "--level=0.8", "--keep=ISLAND,year").frame()
    assert predictions.columns == ["prediction", "std", "lower", "upper", "island", "year"]
    estimator, X = library.load(model), frame.drop("body_mass_g")
    expected = [*estimator.predict(X, return_std=True), *estimator.predict_interval(X, 0.8).T]
    np.testing.assert_allclose(predictions[:, :4].to_numpy().T, expected, rtol=1e-6)
    assert predictions["island"].equals(frame["island"])


def test_batches_and_single_rows_change_nothing(natfit, penguins, fitted, frame, monkeypatch):
    model, _ = fitted("species")
    whole = natfit("predict", model, penguins).frame()
    row = frame[5, ::-1].with_columns(pl.col("island").str.to_uppercase(), extra=1)
    row.write_csv("one.csv")
    assert_frame_equal(natfit("predict", model, "one.csv").frame(), whole[5])
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 1)
    assert natfit("predict", model, penguins, "--out", "many.parquet").status == 0
    assert_frame_equal(pl.read_parquet("many.parquet"), whole, check_dtypes=False)


def test_a_german_spreadsheet_gives_the_same_model(natfit, penguins, fitted, frame):
    mass = pl.col("body_mass_g").cast(pl.String).str.replace(r"(\d{3})$", ".$1")
    table = frame.with_columns(mass).with_row_index("Nr.").rename(str.upper)
    text = "Pinguine für 2024\n\n" + table.write_csv(separator=";", decimal_comma=True)
    Path("de.csv").write_bytes(text.replace("\n", "\r\n").encode("cp1252"))
    assert natfit("fit", "de.csv", "--target", "species", *LINEAR).status == 0
    clean = natfit("predict", fitted("species")[0], penguins).frame()
    assert_frame_equal(natfit("predict", "m.natfit", penguins).frame(), clean)
    assert_frame_equal(natfit("predict", fitted("species")[0], "de.csv").frame(), clean)


def test_dates_become_useful_features(natfit):
    days = pl.date_range(pl.date(2021, 1, 1), pl.date(2023, 12, 31), eager=True)
    sales = 10 * (days.dt.weekday() > 5).to_numpy() + np.random.default_rng(0).normal(
        size=len(days)
    )
    pl.DataFrame({"day": days.dt.strftime("%d/%m/%Y"), "sales": sales}).write_csv("sales.csv")
    result = natfit("fit", "sales.csv", "--target", "sales", "--time", "day", "--json", *LINEAR)
    assert json.loads(result.out)["held_out"]["model"]["rmse"] < 1.5


def test_counts_equal_repeated_rows(natfit, frame):
    rows = frame.drop_nulls().select("species", "bill_depth_mm", n=1 + pl.int_range(pl.len()) % 3)
    rows.write_csv("counted.csv")
    rows[np.repeat(np.arange(len(rows)), rows["n"])].drop("n").write_csv("repeated.csv")
    predictions = []
    for source in (["counted.csv", "--count", "n"], ["repeated.csv"]):
        assert natfit("fit", *source, "--target=species", "--weight-decay=0", *LINEAR).status == 0
        predictions.append(natfit("predict", "m.natfit", "counted.csv").frame())
    assert_frame_equal(*predictions, abs_tol=1e-4)


def test_a_contingency_table_is_scored_as_its_observations(natfit):
    Path("cells.csv").write_text("x,y,n\na,0,90\na,1,10\nb,0,2000\nb,1,8000\n")
    result = natfit("fit", "cells.csv", "--target=y", "--count=n", "--json", *LINEAR)
    loss = np.average(library.entropy([[0.9, 0.1], [0.2, 0.8]]), weights=[100, 10_000])
    assert json.loads(result.out)["held_out"]["model"]["loss"] == pytest.approx(loss, abs=0.02)


def test_groups_keep_the_score_honest(natfit):
    rng = np.random.default_rng(0)
    patient = np.repeat(np.arange(60), 8)
    table = {"patient": patient, "room": [f"r{p}" for p in patient], "x": rng.normal(size=480)}
    pl.DataFrame({**table, "y": rng.integers(0, 2, 60)[patient]}).write_csv("visits.csv")
    fit = ("fit", "visits.csv", "--target", "y", *LINEAR)
    assert "For new values of 'room', the model is not clearly better" in natfit(*fit).out
    assert "clearly beats" not in natfit(*fit, "--group", "patient").out


def test_evaluate_agrees_with_scikit_learn(natfit, penguins, fitted, frame):
    known = frame["sex"].is_not_null()
    truth = frame["sex"].filter(known) == "male"
    chance = natfit("predict", fitted("sex")[0], penguins).frame()["p_male"].filter(known)
    result = json.loads(natfit("evaluate", fitted("sex")[0], penguins, "--json").out)
    assert result["rows"] == 333
    assert result["model"] == pytest.approx(
        {
            "loss": metrics.log_loss(truth, chance),
            "accuracy": metrics.accuracy_score(truth, chance > 0.5),
            "auc": metrics.roc_auc_score(truth, chance),
            "average_precision": metrics.average_precision_score(~truth, -chance),
            "precision": metrics.precision_score(~truth, chance < 0.5),
            "recall": metrics.recall_score(~truth, chance < 0.5),
        }
    )
    assert result["baseline"]["loss"] == pytest.approx(library.entropy([165, 168], normalize=True))


def test_the_baseline_is_that_of_training(natfit, fitted, frame):
    frame.filter(species="Gentoo").write_csv("gentoo.csv")
    result = json.loads(natfit("evaluate", fitted("species")[0], "gentoo.csv", "--json").out)
    assert result["baseline"]["loss"] == pytest.approx(-np.log(124 / 344))
    assert result["model"]["auc"] is None


def test_show_gives_coefficients_in_the_columns_units(natfit):
    rng = np.random.default_rng(0)
    x = rng.normal(0, 100, 300)
    pl.DataFrame({"x": x, "y": 5 + 0.3 * x + rng.normal(size=300)}).write_csv("line.csv")
    natfit("fit", "line.csv", "--target", "y", *LINEAR)
    shown = json.loads(natfit("show", "m.natfit", "--json").out)
    slope = next(row for row in shown["coefficients"] if row["name"] == "x")
    assert slope["lower"] < 0.3 < slope["upper"] < 0.31
    assert f"{slope['estimate']:.4g}" in natfit("show", "m.natfit").out


def test_show_counts_a_networks_rows_in_whole_numbers(natfit):
    X = np.arange(30.0)[:, None]
    library.NetRegressor((2,), epochs=1).fit(X, X[:, 0]).save("net.natfit")
    assert "It learned from 30 rows." in natfit("show", "net.natfit").out


def test_a_model_from_python_serves_too(natfit, frame):
    table = frame.with_columns(heavy=pl.col("body_mass_g") > 4000, male=pl.col("sex") == "male")
    table = table.select("island", "male", "bill_depth_mm", "heavy").drop_nulls()
    table = table.with_columns(blank=pl.lit(None, pl.Float64))
    estimator = library.LinearClassifier().fit(table.drop("heavy"), table["heavy"])
    estimator.save("python.natfit")
    table.with_columns(blank=pl.lit("anything")).write_csv("table.csv")
    predictions = natfit("predict", "python.natfit", "table.csv").frame()
    expected = estimator.predict_proba(table.drop("heavy"))
    np.testing.assert_allclose(predictions[:, 1:].to_numpy(), expected, rtol=1e-6)
    assert "--target" in natfit("evaluate", "python.natfit", "table.csv").err
    assert "clearly" in natfit("evaluate", "python.natfit", "table.csv", "--target=heavy").out
    assert "bill_depth_mm" in natfit("show", "python.natfit").out


def test_a_model_of_several_targets_is_refused(natfit, penguins):
    X = np.random.default_rng(0).normal(size=(30, 3))
    library.LinearRegressor().fit(X[:, :1], X[:, 1:]).save("two.natfit")
    assert "several targets" in natfit("predict", "two.natfit", penguins).err


def test_names_and_labels_stay_text(natfit):
    names = ["\x1b[31m[bold]x[/]", "^a.*$", "=y"]
    rows = [(i % 7, "uv"[i % 3 == 0], ["=A1", "-", "\x1b]0;t\x07"][i % 3]) for i in range(60)]
    pl.DataFrame(rows, names, orient="row").write_csv("odd.csv")
    results = [natfit("fit", "odd.csv", "--target", "=y", *LINEAR), natfit("show", "m.natfit")]
    for result in results:
        assert r"\x1b[31m[bold]x[/]" in result.out + result.err
        assert "\x1b" not in result.out + result.err
    predictions = natfit("predict", "m.natfit", "odd.csv", "--keep", "=y").frame()
    assert predictions["'=y"][:2].to_list() == ["'=A1", "-"]
    assert predictions["prediction"][0] == "'=A1"


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("fit absent.csv --target y", "absent.csv: No such file"),
        ("fit . --target y", "Is a directory"),
        ("fit DATA --target specis", "no column is called 'specis'; did you mean 'species'?"),
        ("fit DATA --target species --skip-rows 100-", "only one class"),
        ("fit DATA --target species --skip-rows x", "--skip-rows takes rows"),
        ("fit DATA --target species --skip-rows 9-5", "--skip-rows takes rows"),
        ("fit DATA --target species --model linear --hidden 8", "--hidden needs --model net"),
        ("fit DATA --target species --hidden big", "layer sizes"),
        ("fit DATA --target species --model linear --optimizer adam", "adam"),
        ("fit DATA --target species --weight year --count year", "not both"),
        ("fit DATA --target species --out no/where.natfit", "there is no folder no"),
        ("fit DATA --target species --out a --report a", "two outputs"),
        ("predict DATA DATA", "model"),
        ("predict absent.natfit DATA", "absent.natfit"),
        ("predict MODEL DATA --keep tag", "no column is called 'tag'"),
        ("predict MODEL DATA --out p.xlsx", "written as .csv"),
        ("predict MODEL DATA --out p.parquet.gz", "written as .csv"),
        ("predict MODEL DATA --level 90", "between 0 and 1"),
        ("evaluate MODEL DATA --target island", "one of the model's features"),
        ("show DATA", "model"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_nothing(natfit, penguins, fitted, command, cause):
    places = {"DATA": penguins, "MODEL": fitted("species")[0]}
    status, out, err = natfit(*(places.get(word, word) for word in command.split()))
    last = err.splitlines()[-1]
    assert (status, out) == (1, "")
    assert last.startswith("natfit: ") and cause in last
    assert not list(Path().iterdir())


def test_evaluate_names_an_unknown_class(natfit, fitted, penguins):
    Path("new.csv").write_text(penguins.read_text().replace("Gentoo", "Emperor", 1))
    command = ("evaluate", fitted("species")[0], "new.csv")
    assert "row 154, column 'species': 'Emperor' is no class" in natfit(*command).err
    assert "343 rows" in natfit(*command, "--missing", "Emperor").out


@pytest.mark.parametrize("command", [[], ["fit"], ["predict"], ["evaluate"], ["show"]], ids=str)
def test_help_has_an_example(natfit, command):
    assert f"Example:\n    natfit {' '.join(command)}" in natfit(*command, "--help").out
