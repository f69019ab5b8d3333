"""What the cells of a column mean, in training and in prediction."""

from datetime import datetime

import pytest

from natfit.files import Hints, delimited

MOMENT = datetime(2024, 1, 31, 14, 5)
MANY = [str(10 + 1.5 * step) for step in range(30)]


@pytest.mark.parametrize(
    ("cells", "separator", "expected"),
    [
        (["1,234.5", "12", "1,000,000"], ",", [1234.5, 12, 1e6]),
        (["1,234", "5,678"], ",", [1234, 5678]),
        (["1.234", "5.678"], ",", [1.234, 5.678]),
        (["1.234", "5.678"], "\t", [1.234, 5.678]),
        (["1,234", "-0,5", "NA", "2,5e3"], ";", [1.234, -0.5, None, 2500]),
        (["1.234", "0.678"], ";", [1.234, 0.678]),
        (["1.234,5", "1.234", "-0,5"], ";", [1234.5, 1234, -0.5]),
        (["1\u202f234,5", "12\xa0000"], ";", [1234.5, 12000]),
        (["1'234.50", "12,34,567"], ",", [1234.5, 1234567]),
        (["$1,200", "-$5", "$-6", "($7.50)", "US$ 8"], ",", [1200, -5, -6, -7.5, 8]),
        (["12,50 €", "3 EUR", "4,- €"], ";", [12.5, 3, 4]),
        (["12.5%", "3 %", "-1%"], ",", [12.5, 3, -1]),
        (["−2", "3-", "+4", "1E3", " 5 ", "６"], ",", [-2, -3, 4, 1000, 5, 6]),
        (["1", "2", "NA", "N/A", "null", "?", "", "#DIV/0!", "-"], ",", [1, 2] + [None] * 7),
    ],
)
def test_numbers(read, table_of, cells, separator, expected):
    assert read(table_of(cells, separator)).features["x"].to_list() == expected


def test_mixed_currencies_are_asked_about(read, reread, table_of):
    mixed = table_of(["$1", "2 USD", "3", "€4"])
    with pytest.raises(ValueError, match=r"row 5, column 'x': '€4'.*column's \$.*--any-currency"):
        read(mixed)
    assert read(mixed, Hints(any_currency=True)).features["x"].to_list() == [1, 2, 3, 4]
    examples = read(table_of(["£1", "£2"]))
    assert reread(examples, table_of(["GBP 5", "6"])) == {"x": [5, 6]}
    with pytest.raises(ValueError, match="another currency than the column's £"):
        reread(examples, table_of(["$5"]))


@pytest.mark.parametrize(
    ("trained", "unclear", "clear", "option"),
    [
        (["31/01/2024", "01/03/2024"], "01/02/2024", "01/31/2024", "--dates mdy"),
        (["1.5", "2.5"], "1.234", "1.234,5", "--decimal comma"),
    ],
)
def test_a_spelling_that_shows_late_is_not_applied_to_half_a_file(
    read, reread, table_of, monkeypatch, trained, unclear, clear, option
):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 1)
    examples, content = read(table_of(trained)), table_of([unclear] * 200 + [clear] * 200)
    with pytest.raises(ValueError, match=option):
        reread(examples, content)
    name, value = option.removeprefix("--").split()
    values = reread(examples, content, Hints(**{name: value}))["x"]
    assert values[0] in (1234, datetime(2024, 1, 2))


@pytest.mark.parametrize("years", [range(1931, 2006), range(2025, 2056), range(1985, 2025)])
def test_a_run_of_short_years_stays_together(read, reread, table_of, years):
    cells = [f"25/12/{year % 100:02}" for year in years]
    examples = read(table_of(cells))
    assert examples.features["x"].dt.year().to_list() == list(years)
    assert reread(examples, table_of(cells[:1])) == {"x": [datetime(years[0], 12, 25)]}


def test_a_gap_may_be_written_with_a_decimal_comma(read, table_of):
    examples = read(table_of(["1,5", "-9,9", "2,5"], ";"), Hints(missing=("-9,9",)))
    assert examples.features["x"].to_list() == [1.5, None, 2.5]


def test_another_column_tells_the_decimal_mark(read):
    assert read("x;z;y\n3.750;1,5;a\n950;2;b\n").features["x"].to_list() == [3750, 950]


@pytest.mark.parametrize("separator", [";", "\t"])
def test_an_unclear_decimal_mark_is_asked_for(read, table_of, separator):
    content = table_of(["950", "1.234"], separator)
    with pytest.raises(ValueError, match=r"row 3, column 'x': '1\.234'.*--decimal comma"):
        read(content)
    assert read(content, Hints(decimal="comma")).features["x"].to_list() == [950, 1234]
    assert read(content, Hints(decimal="point")).features["x"].to_list() == [950, 1.234]


def test_the_record_settles_a_single_row(read, reread):
    examples = read("x;day;code;y\n1.200,5;31/01/2024;007;a\n3,5;01/03/2024;A12;b\n")
    row = reread(examples, "Code;extra;DAY;x\n7;2.5;01/02/2024;1.234\n")
    assert row == {"x": [1234], "day": [datetime(2024, 2, 1)], "code": ["007"]}


def test_the_record_of_a_decimal_mark_is_not_carried_to_another_dialect(read, reread):
    with pytest.raises(ValueError, match="--decimal"):
        reread(read("x,z,y\n1.5,u,a\n2.5,v,b\n"), "x;z\n1,234;u\n")


@pytest.mark.parametrize(
    ("trained", "given", "expected"),
    [
        (["10%", "60%"], ["25%"], [25]),
        (["10%", "60%"], ["25"], [25]),
        (["10%", "60%"], ["0.25"] * 20, [25] * 20),
        (["0.1", "0.6"], ["25%"], [0.25]),
        (["10", "60"], ["25%"], [25]),
    ],
)
def test_percentages_keep_the_units_of_training(read, reread, table_of, trained, given, expected):
    assert reread(read(table_of(trained)), table_of(given)) == {"x": expected}


def test_unclear_percentages_are_asked_for(read, reread, table_of):
    examples = read(table_of(["10%", "60%"]))
    with pytest.raises(ValueError, match=r"row 2, column 'x'.*--percent fraction"):
        reread(examples, table_of(["0.5"]))
    assert reread(examples, table_of(["0.5"]), Hints(percent="fraction")) == {"x": [50]}
    mixed = table_of(["10%", "0.5"])
    with pytest.raises(ValueError, match=r"row 3, column 'x'.*--percent"):
        read(mixed)
    assert read(mixed, Hints(percent="fraction")).features["x"].to_list() == [10, 50]


@pytest.mark.parametrize("word", ["twelve", "inf", "12 kg", "1.2.3", "1,23,4"])
def test_one_word_among_numbers_is_asked_about(read, table_of, word):
    content = table_of([*MANY[:4], word, *MANY[4:]])
    with pytest.raises(ValueError, match=f"row 6, column 'x': '{word}'.*--missing.*--categorical"):
        read(content)
    assert read(content, Hints(missing=(word,))).features["x"][3:6].to_list() == [14.5, None, 16]
    assert read(content, numeric=("x",)).features["x"].null_count() == 1
    assert read(content, categorical=("x",)).features["x"][4] == word


def test_the_model_remembers_its_gaps_and_refuses_other_words(read, reread, table_of):
    examples = read(table_of([*MANY, "lost", "-999"]), Hints(missing=("lost", "-999")))
    assert reread(examples, table_of(["lost", "-999.0", "1"])) == {"x": [None, None, 1]}
    with pytest.raises(ValueError, match="row 2, column 'x': 'ten' is not a number"):
        reread(examples, table_of(["ten"]))


@pytest.mark.parametrize(
    "cells",
    [
        ["1", "2", "3", "4+"] * 5,
        ["02134", "10001"] * 3,
        ["1.2.10", "1.3.11"] * 3,
        ["None", "-", "Na", "+"] * 2,
        ["NA", "DE", "FR"] * 2,
        ["NA", "EMEA", "APAC"] * 2,
        ["March", "May"] * 2,
    ],
)
def test_text_that_only_looks_like_something_else(read, reread, table_of, cells):
    examples = read(table_of(cells))
    assert examples.features["x"].to_list() == cells
    assert reread(examples, table_of(cells[:1])) == {"x": cells[:1]}


@pytest.mark.parametrize("levels", [["male", "female"], ["NY", "TX"]])
def test_gaps_in_text(read, table_of, levels):
    content = table_of([*levels, "NA", "N/A", "null", "?", "", " "])
    assert read(content).features["x"].to_list() == levels + [None] * 6


def test_levels_that_differ_in_case_stay_distinct(read, reread, table_of):
    examples = read(table_of(["AA", "Aa", "aa", "Other"]))
    assert "'AA', 'Aa', 'aa'" in examples.notes[0]
    assert reread(examples, table_of(["Aa", "aA", " OTHER"])) == {"x": ["Aa", "aA", "Other"]}


def test_true_and_false_are_one_and_zero_in_any_spelling(read, reread, table_of):
    examples = read(table_of(["True", "False", "TRUE"]))
    assert examples.features["x"].to_list() == [1, 0, 1]
    assert reread(examples, table_of(["false", "1"])) == {"x": [0, 1]}
    assert read("x,y\n1,True\n2,False\n3,TRUE\n").target.to_list() == ["True", "False", "True"]


@pytest.mark.parametrize(
    "cell",
    [
        "2024-01-31T14:05:00",
        "2024-01-31 14:05:00.000",
        "2024-01-31T14:05:00+01:30",
        "2024-01-31T14:05-0500",
        "2024-01-31T14:05:00Z",
        "2024/1/31 14:05Z",
        "31.01.2024 14:05",
        "1/31/24 2:05 PM",
        "31-Jan-24 14:05",
        "Wednesday, January 31st, 2024 at 2:05pm",
        "Wed, 31 Jan 2024 14:05:00 GMT",
    ],
)
def test_moments(read, table_of, cell):
    assert read(f'x,y\n"{cell}",a\n,b\n').features["x"].to_list() == [MOMENT, None]


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("20240131", datetime(2024, 1, 31)),
        ("31JAN2024", datetime(2024, 1, 31)),
        ("2024-02", datetime(2024, 2, 1)),
        ("Sept 2024", datetime(2024, 9, 1)),
        ("25/12/55", datetime(1955, 12, 25)),
        ("12:30 am", datetime(1899, 12, 31, 0, 30)),
    ],
)
def test_days(read, table_of, cell, expected):
    assert read(table_of([cell, ""])).features["x"].to_list() == [expected, None]


def test_a_spreadsheets_day_numbers_need_a_telling_name(read, table_of):
    days = ["45322", "45323.5"]
    moments = [datetime(2024, 1, 31), datetime(2024, 2, 1, 12)]
    assert read(table_of(days, name="OrderDate")).features["OrderDate"].to_list() == moments
    assert read(table_of(days, name="update")).features["update"].to_list() == [45322, 45323.5]


def test_day_or_month_first_is_asked_for(read, table_of):
    content = table_of(["01/01/2024", "01/02/2024"])
    with pytest.raises(ValueError, match=r"row 3, column 'x'.*--dates dmy or --dates mdy"):
        read(content)
    assert read(content, Hints(dates="dmy")).features["x"][1] == datetime(2024, 2, 1)
    assert read(content, Hints(dates="mdy")).features["x"][1] == datetime(2024, 1, 2)
    with pytest.raises(ValueError, match="--dates dmy or --dates ymd"):
        read(table_of(["24-01-05", "24-01-20"]))


@pytest.mark.parametrize("odd", ["01/31/2024", "30/02/2024", "soon"])
def test_a_date_unlike_the_others_is_refused(read, table_of, odd):
    with pytest.raises(ValueError, match=f"row 4, column 'x': '{odd}' is not a date"):
        read(table_of(["25/01/2024", "26/01/2024", odd]))


def test_dates_may_be_spelled_otherwise_than_in_training(read, reread, table_of):
    examples = read(table_of(["2024-01-31", "2024-02-01"]))
    for cell in ("31/01/2024 14:05", "45322.586805556"):
        assert reread(examples, table_of([cell])) == {"x": [MOMENT]}
    with pytest.raises(ValueError, match="--dates"):
        reread(examples, table_of(["01/02/2024"]))
