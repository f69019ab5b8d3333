"""Which rows and columns are learned from."""

import numpy as np
import polars as pl
import pytest

from natfit.files import Hints, delimited

RANDOM = np.random.default_rng(0)
ROWS = 60
BASE = pl.DataFrame({"size": RANDOM.uniform(1, 9, ROWS).round(2), "y": list("ab") * (ROWS // 2)})
COUNTING = np.arange(1, ROWS + 1)
SCATTERED = RANDOM.choice(10**6, ROWS, replace=False)


def with_column(name, values):
    return pl.DataFrame({name: values, **BASE.to_dict()}).write_csv()


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("", SCATTERED),
        ("Unnamed: 0", COUNTING),
        ("#", COUNTING),
        ("rownames", COUNTING),
        ("index", COUNTING),
        ("PassengerId", SCATTERED),
        ("order no.", SCATTERED),
        ("anything", [f"K-{number}" for number in SCATTERED]),
    ],
)
def test_identifiers_are_left_out(read, name, values):
    examples = read(with_column(name, values))
    assert examples.features.columns == ["size"]
    assert "identifies rows" in examples.notes[0]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("year", 1960 + COUNTING),
        ("dose", COUNTING),
        ("paid", SCATTERED),
        ("index", SCATTERED),
        ("atomic_number", COUNTING),
        ("store_id", COUNTING % 5),
    ],
)
def test_unique_or_consecutive_is_not_enough(read, name, values):
    assert read(with_column(name, values)).features.columns == [name, "size"]


def test_numeric_keeps_an_identifier(read):
    assert read(with_column("id", COUNTING), numeric=("ID",)).features.columns == ["id", "size"]


def test_giveaways_are_pointed_out(read):
    is_a = (BASE["y"] == "a").to_numpy()
    frame = BASE.with_columns(
        code=pl.col("y").str.to_uppercase(),
        score=is_a + RANDOM.uniform(0, 0.9, ROWS),
        refund=pl.when(pl.col("y") == "a").then("size"),
        hint=is_a + RANDOM.normal(0, 0.5, ROWS),
        pair=pl.Series([f"p{row // 2 % 29}" for row in range(ROWS)]),
    )
    examples = read(frame.write_csv())
    assert examples.giveaways == ["code", "score", "refund"]
    assert "--drop 'code'" in examples.notes[0]


def test_a_giveaway_of_a_rare_class_is_told_from_luck(read):
    rng, y = np.random.default_rng(0), np.arange(30_000) % 1500 == 7
    names = {f"name{i}": rng.zipf(1.2, len(y)).astype(str) for i in range(6)}
    frame = pl.DataFrame({**names, "refund": y * rng.uniform(1, 2, len(y)), "y": y})
    assert read(frame.write_csv(), categorical=tuple(names)).giveaways == ["refund"]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("caseid", COUNTING // 2),
        ("day", np.datetime64("2024-01-01") + COUNTING // 2),
        ("born", np.datetime64("1950-01-01") + SCATTERED % 20_000),
        ("remark", [f"it flew into engine no {n}" for n in COUNTING]),
    ],
)
def test_a_feature_that_needs_no_advice(read, name, values):
    assert read(with_column(name, values)).notes == []


def test_a_totals_row_may_be_a_batch_of_its_own(read, reread, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 1)
    monkeypatch.setattr(delimited, "_CHARACTERS_PER_COLUMN", 0)
    content = with_column("kind", ["u", "v", "w"] * 20)
    with pytest.raises(ValueError, match="row 62 looks like a totals row"):
        reread(read(content), content + "Total,1,\n")


def test_a_giveaway_of_a_number_may_be_any_rising_function(read):
    y = RANDOM.uniform(1, 5, 200)
    frame = pl.DataFrame({"log": np.log(y), "noisy": y + RANDOM.normal(0, 0.4, 200), "y": y})
    assert read(frame.write_csv()).giveaways == ["log"]


@pytest.mark.parametrize(
    ("content", "row", "message"),
    [
        (BASE.write_csv().replace("\n", "\ncm,\n", 1), 2, "units.*'cm' in column 'size'"),
        (BASE.write_csv().replace("\n", "\n-,\n", 1), 2, "units"),
        (with_column("kind", ["u", "v", "w"] * 20) + "Total,300,\n", 62, "totals.*column 'kind'"),
        (with_column("kind", ["u", "v", "w"] * 20) + "Mean:,5,a\n", 62, "totals"),
        (BASE.write_csv() + f"{BASE['size'].sum():.2f},\n", 62, "the sum.*column 'size'"),
        (with_column("kind", ["u", "v", "w"] * 20) + "Source: our survey,,\n", 62, "a remark"),
    ],
    ids=["units", "dashes", "total", "mean", "bare sum", "remark"],
)
def test_rows_that_are_no_data_are_asked_about(read, reread, content, row, message):
    pattern = f"row {row} looks like .*{message}.*--skip-rows {row}"
    with pytest.raises(ValueError, match=pattern):
        read(content)
    examples = read(content, Hints(skip_rows=(range(row, row + 1),)))
    assert examples.features["size"].equals(BASE["size"])
    with pytest.raises(ValueError, match=pattern):
        reread(examples, content)


def test_a_level_called_total_is_data(read, reread):
    examples = read(with_column("brand", ["Shell", "Total"] * 30))
    content = "brand,size\nShell,1\nShell,2\nShell,3\nTotal,4\n"
    assert reread(examples, content)["brand"][-1] == "Total"
    once = with_column("brand", ["Shell"] * 59 + ["Total"])
    assert len(read(once, Hints(keep_rows=(range(61, 62),))).target) == ROWS


@pytest.mark.parametrize(
    ("values", "task", "dtype"),
    [
        ([0.0, 1.0] * 30, "classify", pl.Int64),
        (COUNTING % 10, "classify", pl.Int64),
        (COUNTING % 11, "regress", pl.Float64),
        (COUNTING % 3 / 2, "regress", pl.Float64),
        (["01", "02"] * 30, "classify", pl.String),
    ],
)
def test_the_task_follows_the_target(read, values, task, dtype):
    examples = read(BASE.with_columns(y=pl.Series(values)).write_csv())
    assert (examples.task, examples.target.dtype) == (task, dtype)


def test_roles_follow_the_rows_that_have_a_target(read):
    content = "x,n,who,day,y\n1,2,p,2024-01-03,a\n2,,q,,\n3,5,,2024-01-01,b\n4,1,p,2024-01-02,a\n"
    examples = read(content, weight="n", group="who", time="day")
    assert examples.features.columns == ["x", "day"]
    assert examples.weights.tolist() == [2, 5, 1]
    assert examples.groups[0] == examples.groups[2] != examples.groups[1]
    assert examples.times.argsort().tolist() == [1, 2, 0]
    assert examples.notes == ["Left out 1 row with no 'y'; the first is row 3."]


@pytest.mark.parametrize(
    ("content", "roles", "message"),
    [
        ("x,y\n1,a\n2,a\n", {}, "only one class or value, 'a'"),
        ("x,y\n1,\n2,\n", {}, "the target 'y' is empty"),
        ("x,y\n1,a\n2,b\n", {"task": "regress"}, "needs numbers"),
        ("x,y\n1,a\n1,b\n", {}, r"no column is left.*'x' \(constant\)"),
        ("x,n,y\n1,1,a\n2,-1,b\n", {"weight": "n"}, "row 3, column 'n': a weight"),
        ("x,t,y\n1,1,a\n2,,b\n", {"time": "t"}, "row 3 has no 't'"),
        ("x,y\n1,a\n2,b\n", {"weight": "y"}, "cannot have a second role"),
        ("colour,y\n1,a\n2,b\n", {"drop": ("color",)}, "did you mean 'colour'"),
    ],
)
def test_roles_that_cannot_work(read, content, roles, message):
    with pytest.raises(ValueError, match=message):
        read(content, **roles)
