"""What pandas, NumPy, R and spreadsheets write by default gives the values that they held."""

import io
import json
from datetime import date, datetime, time, timedelta

import numpy as np
import openpyxl
import pandas as pd
import pytest

from natfit.files import Hints, open_table, records

FEATURES = {
    "city": ["New York", '5" pipe, bent', None, "Lyon"],
    "price": [1234.5, -0.25, 1e-7, None],
}
FRAME = pd.DataFrame({**FEATURES, "y": list("abab")}, index=[7, 3, 12, 5])
RECORDS = json.loads(FRAME.to_json(orient="records"))


def written(write, **options):
    content = io.BytesIO()
    write(content, **options)
    return content.getvalue()


def sheet(rows, merged=(), formats=None):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cells in merged:
        book.active.merge_cells(cells)
    for column, shown in (formats or {}).items():
        for cell in book.active[column]:
            cell.number_format = shown
    return written(book.save)


def features(examples):
    return examples.features.to_dict(as_series=False)


@pytest.fixture
def cells(saved):
    """A file's columns as text."""

    def cells(content, wanted=("y",), **hints):
        with open_table(saved(content), wanted, Hints(**hints)) as table:
            return {name: values.to_list() for name, values in table.whole().columns.items()}

    return cells


# As R 4 writes them.
R_TABLE = r""""city" "price" "y"
"1" "New York" 1234.5 "a"
"2" "5\" pipe, bent" -0.25 "b"
"3" NA 1e-07 "a"
"4" "Lyon" NA "b"
"""
R_CSV = """"","city","price","y"
"1","New York",1234.5,"a"
"2","5"" pipe, bent",-0.25,"b"
"3",NA,1e-07,"a"
"4","Lyon",NA,"b"
"""
R_CSV2 = """"";"city";"price";"y"
"1";"New York";1234,5;"a"
"2";"5"" pipe, bent";-0,25;"b"
"3";NA;1e-07;"a"
"4";"Lyon";NA;"b"
"""
R_UNQUOTED = """city\tprice\ty
Mazda RX4\tNew York\t1234.5\ta
Datsun\t5" pipe, bent\t-0.25\tb
Hornet\tNA\t1e-07\ta
Valiant\tLyon\tNA\tb
"""
EXPORTS = {
    "write.csv": R_CSV,
    "write.csv2": R_CSV2,
    "write.table": R_TABLE,
    "write.table with commas": R_CSV.removeprefix('"",').replace('5""', '5\\"'),
    "write.table with tabs": R_UNQUOTED,
    "write.table without row names": "".join(
        line.split(" ", 1)[1] if row else line for row, line in enumerate(R_TABLE.splitlines(True))
    ),
    "to_csv": FRAME.to_csv(),
    "to_csv with spaces": FRAME.to_csv(sep=" ", na_rep="NA", index=False),
    "to_excel": written(FRAME.to_excel),
    "to_parquet": written(FRAME.to_parquet),
    **{
        f"to_json by {orient}": FRAME.to_json(orient=orient)
        for orient in ("columns", "index", "records", "split")
    },
    "to_json as a table": FRAME.reset_index(drop=True).to_json(orient="table"),
    "an indented array": json.dumps(RECORDS, indent=2),
    "an array with a record per line": "[\n" + ",\n".join(map(json.dumps, RECORDS)) + "\n]\n",
    "lines with comments and commas": "// exported\n{}\n{}\n{},\n// last\n{}\n".format(
        *map(json.dumps, RECORDS)
    ),
    "indented records": "".join(json.dumps(record, indent=1) for record in RECORDS),
    "records under a key": json.dumps({"n": 4, "result": {"log": [{"a": 1}], "rows": RECORDS}}),
    "a list for each column": json.dumps({**FEATURES, "y": list("abab")}),
    "a list for each row": json.dumps([list(FRAME), *(list(r.values()) for r in RECORDS)]),
}


@pytest.mark.parametrize("form", EXPORTS)
def test_an_export_gives_the_values_without_the_index(read, reread, form):
    examples = read(EXPORTS[form])
    assert features(examples) == FEATURES
    assert examples.target.to_list() == list("abab")
    assert reread(read(FRAME.to_csv(index=False)), EXPORTS[form]) == FEATURES


@pytest.mark.parametrize("row_names", [('"1" ', '"2" '), ("", "")])
def test_r_leaves_the_space_in_a_timestamp_unquoted(read, row_names):
    content = '"at" "x" "y"\n{}2024-01-01 10:00:00 "u" 1\n{}2024-01-02 11:30:00 "{}" 0\n'
    note = "by 2024-01-01 10:00:00 or so"
    assert features(read(content.format(*row_names, note))) == {
        "at": [datetime(2024, 1, 1, 10), datetime(2024, 1, 2, 11, 30)],
        "x": ["u", note],
    }


def test_a_comma_in_every_row_is_not_taken_for_row_names(read):
    with pytest.raises(ValueError, match="row 2 has 3 cells"):
        read("name,y\nSmith, J,1\nJones, A,0\n")


@pytest.mark.parametrize("delimiter", [" ", ",", "\t"])
@pytest.mark.parametrize(("above", "footer"), [("", ""), ("From run 4, day 2\n", "the end")])
@pytest.mark.parametrize("names", [["x", "y"], ["y", "x"]])
def test_savetxt_writes_its_header_as_a_comment(read, delimiter, above, footer, names):
    table = pd.DataFrame({"x": [0.5, -2.0, 3.25], "y": [1.5, 0.25, 7.0]})[names]
    options = {"delimiter": delimiter, "header": above + delimiter.join(names), "footer": footer}
    examples = read(written(np.savetxt, X=table, **options))
    assert features(examples) == {"x": [0.5, -2.0, 3.25]}
    assert examples.target.to_list() == [1.5, 0.25, 7.0]


def test_columns_aligned_with_spaces(read):
    assert features(read("   x    y\n 1.5    a\n10.5    b  \n")) == {"x": [1.5, 10.5]}


@pytest.mark.parametrize(
    "comments",
    [
        "# columns: tag, x, y\n",
        "#tag,x,y\n",
        "# tag;x;y\n\n",
        '# sizes, "as measured\n#\n',
        "// y, as the lab gave it\n",
        "# one, of, many\n" * 300,
    ],
    ids=lambda comments: comments[:12],
)
def test_comments_above_the_header(cells, comments):
    table = "tag,x,y\n#123,1,y\n#N/A,2,n\n#ff0000,3,y\n"
    expected = {"tag": ["#123", "#N/A", "#ff0000"], "x": ["1", "2", "3"], "y": ["y", "n", "y"]}
    assert cells(comments + table) == expected
    assert list(cells(comments + table, wanted=["absent"])) == list(expected)


@pytest.mark.parametrize("first", ["#N/A", "#123", "#ff0000"])
def test_data_that_starts_like_a_comment_needs_no_header(cells, first):
    read = cells(f"# a note, with a comma\n{first},1\n#4,2\n", header=0)
    assert read == {"column 1": [first, "#4"], "column 2": ["1", "2"]}


@pytest.mark.parametrize("name", ["#", "# of rooms"])
def test_a_name_that_starts_like_a_comment(cells, name):
    assert cells(f"{name},y\n3,y\n5,n\n4,y\n") == {name: ["3", "5", "4"], "y": ["y", "n", "y"]}


def test_a_name_matches_with_or_without_its_mark(read, reread):
    assert reread(read("y,# rooms\na,3\nb,5\n"), "# rooms,z\n4,1\n") == {"# rooms": [4]}
    assert reread(read("# rooms,y\n3,a\n5,b\n"), "z,# rooms\n1,4\n") == {"rooms": [4]}


def grouped(*levels):
    columns = pd.MultiIndex.from_tuples(zip(*levels, strict=True))
    values = np.arange(3.0 * len(columns)).reshape(3, -1) ** 2 + 0.5
    return pd.DataFrame(values, pd.Index(list("uvw"), name="site"), columns)


@pytest.mark.parametrize("reset", [False, True], ids=["index", "reset"])
@pytest.mark.parametrize("writer", ["to_csv", "to_excel"])
@pytest.mark.parametrize(
    ("frame", "names"),
    [
        (grouped("ppqq", ["min", "max"] * 2), ["p min", "p max", "q min", "q max"]),
        (grouped("ppy", ["min", "max", ""]), ["min", "max", "y"]),
        (grouped("ppy", ["min", "max", "mean"]), ["min", "max", "y"]),
        (grouped("ppqq", [2019, 2020] * 2), ["p 2019", "p 2020", "q 2019", "q 2020"]),
        (grouped("ppppq", "aabba", "mnmnm"), ["p a m", "p a n", "p b m", "p b n", "q a m"]),
    ],
    ids=["repeated", "blank", "distinct", "years", "three levels"],
)
def test_pandas_columns_of_several_levels(cells, frame, names, writer, reset):
    content = written(getattr(frame.reset_index() if reset else frame, writer))
    for wanted in (names[-1:], names):
        read = cells(content, wanted)
        assert list(read)[reset:] == ["site", *names]
        assert read["site"] == list("uvw")
        assert [list(map(float, read[name])) for name in names] == frame.to_numpy().T.tolist()


def test_a_header_of_merged_cells(cells):
    rows = [
        ["Harvest"],
        ["site", "Rain", None, "Heat", None, "y"],
        [None, "May", "June", "May", "June"],
        ["u", 1, 2, 3, 4, 5],
    ]
    read = cells(sheet(rows, ["A1:F1", "A2:A3", "B2:C2", "D2:E2", "F2:F3"]))
    names = ["site", "Rain May", "Rain June", "Heat May", "Heat June", "y"]
    assert read == {name: [str(cell)] for name, cell in zip(names, rows[3], strict=True)}


def test_cells_merged_down_a_column_fill_their_rows_and_no_others(cells):
    rows = [[], [None, "site", "dose", "y"], [None, "u", 1, 1], [None, None, 2.5, 2]]
    rows += [[None, None, None, 3], [None, "v", None, 4]]
    read = cells(sheet(rows, ["B3:B4", "C4:C6"]))
    assert (read["site"], read["dose"]) == (["u", "u", None, "v"], ["1", "2.5", "2.5", "2.5"])


def test_pandas_merges_the_outer_level_of_an_index(read):
    frame = pd.DataFrame({"site": list("uuuvv"), "bed": list("pqrpq"), "y": list("ababa")})
    examples = read(written(frame.set_index(["site", "bed"]).to_excel))
    assert features(examples) == frame[["site", "bed"]].to_dict("list")


def test_a_sheet_keeps_text_and_digits_as_they_are(cells):
    values = ["1.0", 2.0, 0.123456789012345, 1e-12, True, date(2024, 1, 2), time(1, 30)]
    read = cells(sheet([["x", "y"], *([value, "a"] for value in values)]))
    assert read["x"] == [
        *("1.0", "2", "0.123456789012345", "1e-12", "true", "2024-01-02 00:00:00", "01:30:00")
    ]


@pytest.mark.parametrize(
    ("shown", "hours"), [("[h]:mm:ss", [1.5, -2, 30.001, 1700]), ("h:mm", [1.5, 24, 30.25, 0])]
)
def test_elapsed_times_in_a_sheet(cells, shown, hours):
    content = sheet([["x", "y"], *([own / 24, "a"] for own in hours)], formats={"A": shown})
    assert cells(content)["x"] == [str(pd.Timedelta(timedelta(hours=own))) for own in hours]


@pytest.mark.parametrize(
    ("shown", "hours"),
    [("[h]:mm:ss", [1.5, 3, 30.25]), ("h:mm", [1.5, 3, 30.25]), ("h:mm:ss", [1.5, 3, 4.25])],
)
def test_an_elapsed_target_is_in_seconds(read, shown, hours):
    rows = [["x", "y"], *([x, own / 24] for x, own in enumerate(hours))]
    examples = read(sheet(rows, formats={"B": shown}))
    assert examples.target.to_list() == [3600 * own for own in hours]


def test_an_elapsed_feature_is_the_same_in_a_sheet_and_in_its_export(read, reread):
    examples = read(sheet([["x", "y"], [timedelta(hours=2), "a"], [timedelta(minutes=1), "b"]]))
    assert features(examples) == {"x": [7200, 60]}
    assert reread(examples, "x\n30:00:01\n0:01:00\n") == {"x": [108_001, 60]}
    assert reread(examples, "x\n0:01:00\n") == {"x": [60]}


@pytest.mark.parametrize(
    "moments",
    [
        [datetime(1961, 5, 2), datetime(1970, 1, 1), datetime(2024, 1, 31)],
        [datetime(2024, 1, 2, 3, 4, 5), None, datetime(1999, 12, 31)],
    ],
)
def test_pandas_writes_dates_in_json_as_milliseconds(read, reread, moments):
    counts = [it and (it - datetime(1970, 1, 1)) // timedelta(milliseconds=1) for it in moments]
    content = json.dumps({"x": counts, "gdp": [21e12, 1.2e12, 3e11], "y": list("aba")})
    assert features(read(content)) == {"x": moments, "gdp": [21e12, 1.2e12, 3e11]}
    assert reread(read("x,y\n2024-01-01,a\n2024-01-02,b\n"), content) == {"x": moments}


@pytest.mark.parametrize("writer", ["to_csv", "to_parquet"])
def test_the_index_of_joined_frames_is_left_out(read, writer):
    part = pd.DataFrame({"x": np.arange(20) % 3, "y": list("ab") * 10})
    assert list(features(read(written(getattr(pd.concat([part] * 3), writer))))) == ["x"]


@pytest.mark.parametrize("size", [1, 7, 50])
@pytest.mark.parametrize("indent", [None, 2])
def test_json_blocks_may_end_anywhere(cells, monkeypatch, size, indent):
    monkeypatch.setattr(records, "BLOCK_CHARACTERS", size)
    words = ['say "]}, {"', "é🙂\\", "", None] * 3
    content = json.dumps([{"x": word, "n": -1.5e-7, "y": True} for word in words], indent=indent)
    assert cells(content) == {"x": words, "n": ["-1.5e-07"] * 12, "y": ["true"] * 12}


def test_a_json_array_is_streamed(saved, monkeypatch):
    monkeypatch.setattr(records, "BLOCK_CHARACTERS", 1000)
    with open_table(saved(json.dumps(RECORDS * 500)), ["y"], Hints()) as table:
        sizes = list(map(len, table.batches()))
    assert sum(sizes) == 2000 and max(sizes) < 50


def test_one_json_object_is_one_row(read, reread):
    for content in (json.dumps(RECORDS[0]), json.dumps(RECORDS[0], indent=2)):
        assert reread(read(R_CSV), content) == {"city": ["New York"], "price": [1234.5]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (json.dumps(RECORDS)[:-1], "never closed"),
        (json.dumps(RECORDS, indent=2)[:-30], "cut short on line 19"),
        (json.dumps(RECORDS, indent=2).replace("-0.25", "oops"), "broken.*on line 9"),
        (json.dumps([*RECORDS, 3]), "item 5"),
        ('{"x": [1, 2], "y": [1]}', "differ in length"),
        ('[["x", "y"], [1, 2], [3]]', "row 2 .* each column"),
        (json.dumps({"train": RECORDS, "test": RECORDS}), "any of 'train', 'test'"),
        ("[" * 100_000, "nested too deeply"),
    ],
    ids=range(8),
)
def test_broken_json_is_refused_with_its_cause(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


@pytest.mark.parametrize(
    ("content", "hints", "cause"),
    [
        ("x,y (kg)\n1,2\n3,4\n", {}, r"did you mean 'y \(kg\)'"),
        ("x:y\n1:2\n3:4\n", {}, "--separator"),
        ("1.5,2\n2.5,3\n", {}, "--header 0"),
        ("x,1,2,3,4\nz,5,6,7,8\ny,0,1,1,0\n", {}, "transposed"),
        ("x,1,2,3,4,5\nz,5,6,7,8,9\ny,a,b,a,a,a\n", {}, "transposed"),
        ("x,answer\n1,n\n2,y\n3,n\n4,y\n", {}, "a value of 'answer' in row 3"),
        ("a,b\nx,y\n1,2\n", {"header": 1}, "--header 2"),
        ('[{"x": 1, "outcome": {"y": 2}}]', {}, "nested in 'outcome'"),
    ],
)
def test_a_missing_target_gets_its_likely_cause(read, content, hints, cause):
    with pytest.raises(ValueError, match=f"no column is called 'y'.*{cause}"):
        read(content, Hints(**hints))


def test_a_missing_column_may_be_on_another_sheet_or_in_another_encoding(saved):
    book = openpyxl.Workbook()
    book.active.append(["a", "b"])
    book.create_sheet("Results").append(["x", "цена"])
    for content, hints, cause in (
        (written(book.save), Hints(sheet="Sheet"), "--sheet reads 'Results'"),
        ("x,цена\n1,2\n".encode("cp1251"), Hints(), "--encoding"),
    ):
        with (
            open_table(saved(content), ["цена"], hints) as table,
            pytest.raises(ValueError, match=cause),
        ):
            table.find("цена")
