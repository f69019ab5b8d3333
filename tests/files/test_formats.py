"""A file as people save it gives the values of the clean file."""

import gzip
import io
import json
import sys
import zipfile
from datetime import date, datetime

import polars as pl
import pytest
import xlsxwriter

from natfit.files import Hints, Roles, delimited, limits, open_table, read_examples, records

NAMES = ["city", "price", "y"]
ROWS = [
    ["Zürich", 1234.5, "a"],
    ['5" pipe, bent', -0.25, "b"],
    [None, 1.23456789012e-7, "a"],
    ["Zürich", None, "b"],
    ["€ zone", 7.0, "a"],
]
FEATURES = {"city": [row[0] for row in ROWS], "price": [row[1] for row in ROWS]}
FRAME = pl.DataFrame(ROWS, NAMES, orient="row")
CLEAN = FRAME.write_csv()
HEAD, BODY = CLEAN.split("\n", 1)


def workbook(**sheets):
    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"default_date_format": "dd/mm/yyyy"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for index, row in enumerate(rows):
                sheet.write_row(index, 0, row)
    return content.getvalue()


def parquet(frame):
    content = io.BytesIO()
    frame.write_parquet(content)
    return content.getvalue()


SAVED_AS = {
    "clean": CLEAN,
    "tabs": FRAME.write_csv(separator="\t"),
    "bars": FRAME.write_csv(separator="|"),
    "semicolons and decimal commas": FRAME.write_csv(separator=";", decimal_comma=True),
    "all quoted": FRAME.write_csv(quote_style="always"),
    "a bare quote": FRAME.write_csv(separator=";", quote_style="never"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": FRAME.write_csv(separator="\t", line_terminator="\r\n").encode("utf-16"),
    "UTF-16 without a mark": CLEAN.encode("utf-16-be"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "split accents": CLEAN.replace("ü", "u\u0308"),
    "CR": CLEAN.replace("\n", "\r"),
    "CR CR LF": CLEAN.replace("\n", "\r\r\n"),
    "no last line end": CLEAN.rstrip(),
    "title": f"Prices, by city\nExported,2024-01-01\n\n{CLEAN}",
    "title that names the target": f"y\n{CLEAN}",
    "group names": f"Place,Money,\n{CLEAN}",
    "sep line": "sep=;\n" + FRAME.write_csv(separator=";"),
    "empty rows": f"{HEAD}\n\n  \n{BODY},,\n,,\n\n",
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "separators after the rows only": HEAD + "\n" + BODY.replace("\n", ",\n"),
    "stray spaces": CLEAN.replace(",-", " , -").replace('\n"5', '\n "5').replace("y\n", " y \n"),
    "header repeated": CLEAN + HEAD + "\n",
    "gzip": gzip.compress(CLEAN.encode("cp1252")),
    "JSON Lines": FRAME.write_ndjson(),
    "JSON Lines without nulls": "\n\n".join(
        json.dumps({key: value for key, value in row.items() if value is not None})
        for row in FRAME.to_dicts()
    ),
    "Parquet": parquet(FRAME.with_columns(pl.col("y").cast(pl.Categorical))),
    "xlsx": workbook(data=[NAMES, *ROWS]),
    "xlsx with notes": workbook(
        notes=[["Read me", "first"], ["by", "us"]],
        data=[["Prices"], [], *([None, *row] for row in [NAMES, *ROWS])],
    ),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_every_form_gives_the_clean_values(read, reread, form):
    examples = read(SAVED_AS[form])
    assert examples.features.to_dict(as_series=False) == FEATURES
    assert examples.target.to_list() == list("ababa")
    assert reread(read(CLEAN), SAVED_AS[form]) == FEATURES


@pytest.mark.parametrize("form", ["clean", "gzip", "Parquet", "xlsx"])
def test_standard_input_need_not_rewind(monkeypatch, form):
    class Pipe(io.BytesIO):
        def seekable(self):
            return False

    content = SAVED_AS[form]
    pipe = Pipe(content.encode() if isinstance(content, str) else content)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(pipe))
    with open_table("-", ["y"], Hints()) as table:
        assert read_examples(table, Roles("y")).features.to_dict(as_series=False) == FEATURES


@pytest.mark.parametrize("size", [1, 9, 40])
def test_blocks_may_end_anywhere(read, monkeypatch, size):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", size)
    monkeypatch.setattr(delimited, "_CHARACTERS_PER_COLUMN", 0)
    cells = ["x^", "two\nlines, and\n\nmore", 'say "hi"', "x^"] * 3
    content = pl.DataFrame({"x": cells, "y": list("ab") * 6}).write_csv()
    assert read(content).features["x"].to_list() == cells
    with pytest.raises(ValueError, match="row 14 has 3 cells"):
        read(content + "a,b,c\n")


def test_a_json_key_may_first_appear_late_and_change_type(read, monkeypatch):
    monkeypatch.setattr(records, "BLOCK_CHARACTERS", 1)
    content = '{"y": 0}\n{"y": true, "x": 1.5}\n{"y": 0, "x": "2"}\n{"y": 0, "x": NaN}\n'
    features = read(content, categorical=("y",)).features
    assert features["x"].to_list() == [None, 1.5, 2, None]


def test_spreadsheet_dates_and_parquet_types(read):
    days = [date(2024, 1, 2), date(2024, 3, 4)]
    moments = [datetime(2024, 1, 2), datetime(2024, 3, 4)]
    assert (
        read(workbook(s=[["x", "y"], *zip(days, "ab", strict=True)])).features["x"].to_list()
        == moments
    )
    frame = pl.DataFrame({"day": days, "flag": [True, False], "count": [3, 9], "y": ["a", "b"]})
    frame = frame.with_columns(
        zoned=pl.Series(moments).dt.replace_time_zone("Asia/Tokyo"),
        wait=pl.duration(minutes="count"),
        money=pl.col("count").cast(pl.Decimal(5, 2)),
    )
    row = (moments[0], 1.0, 3.0, moments[0], 180.0, 3.0)
    assert read(parquet(frame)).features.row(0) == row


def test_one_column_with_decimal_commas(read, reread):
    assert reread(read("x,y\n1.5,a\n2.5,b\n"), "x\n1,5\n2,25\n") == {"x": [1.5, 2.25]}


def test_names_are_never_patterns(read, reread):
    content = "^a.*$,*,y\n1,u,a\n2,v,b\n"
    assert reread(read(content), content) == {"^a.*$": [1, 2], "*": ["u", "v"]}


def test_two_sheets_that_fit_need_a_choice(read):
    book = workbook(old=[NAMES, *ROWS[:2]], new=[NAMES, *ROWS])
    with pytest.raises(ValueError, match="'old', 'new'; choose with --sheet"):
        read(book)
    assert len(read(book, Hints(sheet="NEW")).target) == 5


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "the file is empty"),
        (HEAD, "no rows of data"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)) * 4, "not a CSV"),
        (SAVED_AS["gzip"][:-12], "gzip file is damaged"),
        (SAVED_AS["Parquet"][:-12], "Parquet file is damaged"),
        (SAVED_AS["xlsx"][:-40], "damaged xlsx"),
        (b"\xd0\xcf\x11\xe0" + bytes(100), "save it as plain xlsx"),
        ('{"x": 1, "y": 2}\n{"x": 1,\n', "row 2 is not one JSON object"),
        ('y,x\na,1\nb,"2\na,3\nb,4\n', "row 3 opens a quote"),
        ('y,x\na,"u\nb,v\na,"w"\n', "row 2 opens a quote"),
        ("x,z,y\n1,2,a\n1,2,5,b\n", "row 3 has 4 cells.*put quotes.*--skip-rows 3"),
        ("y,x,z\na,1,2\nb,1\n", "row 3 has 2 cells.*--keep-rows 3.*--skip-rows 3"),
        ("x,x,y\n1,2,a\n3,4,b\n", "more than one column is called 'x'"),
        ("1.5,2,a\n2.5,3,b\n", "no column is called 'y'.*--header 0"),
        (parquet(pl.DataFrame({"x": [[1], [2]], "y": [0, 1]})), "'x' holds List.*--drop"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "bytes",
)
def test_a_broken_file_is_refused_with_its_cause(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


def test_each_remedy_for_a_broken_row_works(read):
    short = "y,x,z\na,1,2\nb,3\nb,4,5\n"
    assert read(short, Hints(keep_rows=(range(3, 4),))).features["z"].to_list() == [2, None, 5]
    assert read(short, Hints(skip_rows=(range(3, 4),))).features["z"].to_list() == [2, 5]
    assert read("x,x,z,y\n1,2,3,a\n4,5,6,b\n", drop=("x",)).features.columns == ["z"]


def far_corner(stray):
    content = io.BytesIO()
    with xlsxwriter.Workbook(content) as book:
        sheet = book.add_worksheet()
        for index, row in enumerate([NAMES, *ROWS]):
            sheet.write_row(index, 0, row)
        sheet.write("XFD1048576", stray, book.add_format({"bold": True}))
    return content.getvalue()


def test_a_far_cell_that_is_only_formatted_is_harmless(read):
    assert read(far_corner(None)).features.to_dict(as_series=False) == FEATURES


def padded_workbook():
    content = io.BytesIO(SAVED_AS["xlsx"])
    with zipfile.ZipFile(content, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/padding.xml", bytes(2**21))
    return content.getvalue()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: "y" + ",x" * limits.COLUMNS + "\n", "too many columns"),
        (lambda: f"x,y\n1,a\n{'x' * (limits.CELL_CHARACTERS + 1)},b\n", "row 3.*1,000,000"),
        (lambda: "x" * (limits.LINE_CHARACTERS + 2**17), "characters in one line"),
        (lambda: gzip.compress(bytes(2**22)), "unpacks to over"),
        (padded_workbook, "unpacks to over"),
        (lambda: far_corner("stray"), "cells in a sheet, which reaches to XFD1048576"),
        (lambda: "x,y\n" + "".join(f"{i % 7},c{i // 2}\n" for i in range(20_002)), "many classes"),
    ],
    ids=["columns", "cell", "line", "gzip", "zip", "sheet", "classes"],
)
def test_limits(read, monkeypatch, make, message):
    monkeypatch.setattr(limits, "UNPACKED_BYTES", 2**20)
    with pytest.raises(ValueError, match=message):
        read(make())
