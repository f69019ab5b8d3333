import csv
import gzip
import io

import polars as pl
import pytest

from natfit.files.predictions import as_csv, check_format, write_predictions

FRAME = pl.DataFrame({"prediction": ["=1+1", "b"], "p": [-0.25, 1e-30]})


def cells(frame):
    return list(csv.reader(io.StringIO(b"".join(as_csv([frame])).decode(), newline="")))


@pytest.mark.parametrize("text", ["=1+1", "@SUM(A1)", "+A1", "-1+1", " =A1", "\tx", "=\nA1"])
def test_a_formula_stays_text_in_a_spreadsheet(text):
    assert cells(pl.DataFrame({text: [text]})) == [[f"'{text}"], [f"'{text}"]]


@pytest.mark.parametrize(
    "text", ["+", "-", "++", "+/-", "A-", "-5", "-1,5", "-1e-3", "<=50K", 'a,"b']
)
def test_ordinary_labels_and_numbers_are_unchanged(text):
    assert cells(pl.DataFrame({text: [text]})) == [[text], [text]]


def test_what_csv_cannot_hold_is_named():
    with pytest.raises(ValueError, match="parquet"):
        cells(pl.DataFrame({"tags": [[1, 2]]}))


def test_the_extension_chooses_the_format(tmp_path):
    for name in ("out.parquet", "out.TSV", "out.csv.gz"):
        write_predictions([FRAME, FRAME], tmp_path / name)
    assert pl.read_parquet(tmp_path / "out.parquet").equals(pl.concat([FRAME, FRAME]))
    text = "prediction,p\n" + "'=1+1,-0.25\nb,1e-30\n" * 2
    assert gzip.decompress((tmp_path / "out.csv.gz").read_bytes()).decode() == text
    assert (tmp_path / "out.TSV").read_text() == text.replace(",", "\t")
    with pytest.raises(ValueError, match=r"written as \.csv"):
        check_format(tmp_path / "out.xlsx")


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_an_interruption_leaves_the_old_file(tmp_path, name):
    def frames():
        yield FRAME
        raise KeyboardInterrupt

    (tmp_path / name).write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_predictions(frames(), tmp_path / name)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
