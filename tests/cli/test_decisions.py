import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn import metrics

import natfit as library

FIT = ("--target", "loan", "--model", "linear")


@pytest.fixture(scope="module")
def loans(tmp_path_factory):
    """About one in twelve is bad. "grade" has three classes, of which "b" is rare."""
    rng = np.random.default_rng(0)
    rate = rng.normal(size=1500)
    is_bad = rng.random(1500) < 1 / (1 + np.exp(2.7 - 0.8 * rate))
    table = {"rate": rate, "loan": np.where(is_bad, "bad", "good")}
    table["grade"] = np.where(is_bad, "b", np.where(rate + rng.normal(size=1500) > 0, "a", "c"))
    paths = {}
    for target in ("loan", "grade"):
        paths[target] = tmp_path_factory.mktemp("data") / "loans.csv"
        pl.DataFrame(table).select("rate", target).write_csv(paths[target])
    return paths


@pytest.fixture(scope="module")
def costly(natfit, loans):
    path = loans["loan"].with_name("costly.natfit")
    result = natfit("fit", loans["loan"], *FIT, "--costs", "1,7", "--out", path, "--json")
    return path, json.loads(result.out)


def test_fit_says_that_the_rare_class_is_neglected(natfit, loans):
    out = natfit("fit", loans["loan"], *FIT).out
    bad = (pl.read_csv(loans["loan"])["loan"] == "bad").sum()
    assert "clearly beats the baseline in log loss, though not in accuracy" in out
    assert "hardly ever predicts 'bad'" in out
    assert f" of {bad}." in out
    assert "Threshold  Flagged  Caught  Missed" in out
    predicted = natfit("predict", "loans.natfit", loans["loan"]).frame()
    assert ((predicted["prediction"] == "bad") == (predicted["p_bad"] > 0.5)).all()


def test_a_model_that_finds_its_class_gets_no_advice(fitted):
    out = fitted("sex")[1].out
    assert "The model clearly beats the baseline.\n" in out
    assert "Threshold" not in out


def test_the_file_keeps_the_rule(natfit, loans, costly):
    path, result = costly
    assert result["decision"] == {"positive": "bad", "threshold": 0.125, "costs": [1, 7]}
    scores = result["held_out"]
    assert scores["model"]["cost"] < scores["baseline"]["cost"]
    shown = json.loads(natfit("show", path, "--json").out)
    assert (shown["decision"], shown["held_out"]) == (result["decision"], scores)
    assert "at least 0.125, since a false alarm costs 1 and a miss 7" in natfit("show", path).out
    predicted = natfit("predict", path, loans["loan"]).frame()
    assert ((predicted["prediction"] == "bad") == (predicted["p_bad"] >= 0.125)).all()

    model, frame = library.load(path), pl.read_csv(loans["loan"])
    assert model.predict(frame.select("rate")).tolist() == predicted["prediction"].to_list()
    assert (
        model.fit(frame.select("rate"), frame["loan"]).predict(frame.select("rate")) == "bad"
    ).sum() < 10


@pytest.mark.parametrize(
    ("options", "positive", "threshold"),
    [
        ((), "bad", 0.125),
        (("--threshold", "0.06"), "bad", 0.06),
        (("--costs", "2,8"), "bad", 0.2),
        (("--positive", "good", "--threshold", "0.9"), "good", 0.9),
    ],
)
def test_predictions_and_scores_follow_an_override(
    natfit, loans, costly, options, positive, threshold
):
    given = costly[0], loans["loan"], *options
    predicted = natfit("predict", *given, "--keep", "loan").frame()
    truth, chance = predicted["loan"] == positive, predicted[f"p_{positive}"]
    assert ((predicted["prediction"] == positive) == (chance >= threshold)).all()
    result = json.loads(natfit("evaluate", *given, "--json").out)
    expected = {
        name: getattr(metrics, f"{name}_score")(truth, chance >= threshold)
        for name in ("accuracy", "precision", "recall")
    }
    expected["average_precision"] = metrics.average_precision_score(truth, chance)
    assert {name: result["model"][name] for name in expected} == pytest.approx(expected)
    assert ("cost" in result["model"]) == ("--threshold" not in options)
    assert threshold in [line["threshold"] for line in result["thresholds"]]
    for line in result["thresholds"]:
        (_, alarms), (missed, caught) = metrics.confusion_matrix(truth, chance >= line["threshold"])
        counts = [line[name] for name in ("flagged", "caught", "missed", "false_alarms")]
        assert counts == [caught + alarms, caught, missed, alarms]
        if costs := result["decision"]["costs"]:
            assert line["cost"] == pytest.approx(np.dot(costs, [alarms, missed]) / len(truth))


def test_the_class_of_interest_is_that_of_training(natfit, loans, costly):
    frame = pl.read_csv(loans["loan"])
    frame.sort("loan").head(150).write_csv("mostly_bad.csv")
    frame.filter(loan="good").write_csv("all_good.csv")
    for name in ("mostly_bad.csv", "all_good.csv"):
        result = natfit("evaluate", costly[0], name, "--json", "--report", "page.html")
        assert json.loads(result.out)["decision"]["positive"] == "bad"


def test_one_of_many_classes(natfit, loans):
    fit = ("fit", loans["grade"], "--target", "grade", "--model", "linear")
    assert "hardly ever predicts 'b'. With --positive" in natfit(*fit).out
    rule = ("--positive", "b", "--threshold", "0.1")
    predicted = natfit("predict", "loans.natfit", loans["grade"], *rule).frame()
    others = np.where(predicted["p_a"] > predicted["p_c"], "a", "c")
    assert predicted["prediction"].to_list() == list(np.where(predicted["p_b"] >= 0.1, "b", others))
    assert "with --positive: one of 'a', 'b', 'c'" in natfit(*fit, "--threshold", "0.1").err


@pytest.mark.parametrize(
    ("no", "yes"), [("0", "1"), ("0.0", "1.0"), ("FALSE", "TRUE"), ("-1", "2.5")]
)
def test_a_class_is_named_as_the_file_spells_it(natfit, no, yes):
    rows = "".join(f"{x},{yes if x % 7 > 1 else no}\n" for x in range(40))
    Path("data.csv").write_text(f"x,loan\n{rows}")
    result = natfit("fit", "data.csv", *FIT, "--numeric", "x", "--positive", yes, "--json")
    assert result.status == 0, result.err
    assert json.loads(result.out)["held_out"]["baseline"]["average_precision"] == pytest.approx(0.7)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--positive", "ugly"), "'ugly' is none of 'bad', 'good'"),
        (("--threshold", "10"), "between 0 and 1"),
        (("--threshold", "0"), "between 0 and 1"),
        (("--threshold", "nan"), "between 0 and 1"),
        (("--costs", "5"), "two numbers above 0"),
        (("--costs", "0,5"), "two numbers above 0"),
        (("--costs", "1:5"), "such as 1,10"),
        (("--costs", "1,5", "--threshold", "0.2"), "not both"),
    ],
)
def test_a_bad_rule_is_refused_before_any_work(natfit, loans, costly, options, message):
    for command in (("fit", loans["loan"], *FIT), ("predict", costly[0], loans["loan"])):
        status, out, err = natfit(*command, *options)
        assert (status, out, err.count("\n")) == (1, "", 1)
        assert message in err


def test_a_rule_needs_its_class(natfit, loans, costly):
    other = natfit("evaluate", costly[0], loans["loan"], "--positive", "good")
    assert "threshold is for 'bad'" in other.err
    number = natfit("fit", loans["loan"], "--target", "rate", "--threshold", "0.2")
    assert "--threshold needs a model of classes" in number.err
