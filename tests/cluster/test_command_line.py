import contextlib
import io
import json
import socket
from itertools import pairwise

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from natfit.cli import cluster as placing
from natfit.cli import main
from natfit.files import delimited, parquet
from natfit.files.partitioned_table import PartitionedTable

FIT = ("--target=label", "--drop=amount", "--model=linear", "--weight-decay=1", "--json")


def natfit(*arguments):
    out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8") for _ in range(2))
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        status = main(list(map(str, arguments)))
    return status, *(stream.detach().getvalue().decode() for stream in (out, err))


def output(*arguments):
    status, out, err = natfit(*arguments)
    assert status == 0, err
    return out


def predictions(*arguments):
    return pl.read_csv(output("predict", *arguments).encode())


@pytest.fixture(autouse=True)
def files(table, tmp_path, monkeypatch):
    """One table, whole and in parts. A part is empty, and some rows have no label."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(parquet, "PART_CELLS", 4000)
    frame = pl.from_pandas(table.assign(label=table.label.where(table.index % 97 > 0)))
    frame = frame.with_columns(shop=pl.int_range(pl.len()) % 40)
    frame.write_parquet("whole.parquet")
    frame.write_csv("whole.csv")
    (tmp_path / "parts").mkdir()
    for number, (start, stop) in enumerate(pairwise([0, 1, 1, 900, 1500]), 8):
        frame[start:stop].write_parquet(f"parts/{number}.parquet")
    return frame


def assert_fits_as_whole(data, *placement, options=()):
    results = [
        json.loads(output("fit", *source, *FIT, *options, "--out", f"{index}.natfit"))
        for index, source in enumerate([["whole.parquet"], [data, *placement]])
    ]
    assert results[1]["rows"] == results[0]["rows"]
    expected = pytest.approx(results[0]["held_out"]["model"], abs=1e-3)
    assert results[1]["held_out"]["model"] == expected
    expected, found = (predictions(f"{index}.natfit", "whole.parquet") for index in (0, 1))
    assert_frame_equal(found.drop("prediction"), expected.drop("prediction"), abs_tol=1e-3)


def test_a_pattern_is_one_table():
    assert_fits_as_whole("parts/*.parquet")
    whole = predictions("0.natfit", "whole.parquet")
    assert_frame_equal(predictions("0.natfit", "parts/*.parquet"), whole)


@pytest.mark.parametrize(
    ("data", "options"),
    [
        ("parts/*.parquet", ["--count=weight", "--skip-rows=1,500-600"]),
        ("whole.csv", ["--weight=weight", "--group=shop"]),
    ],
)
def test_a_table_past_the_memory_is_streamed(data, options, monkeypatch):
    streamed, rows = [], PartitionedTable.training_rows
    monkeypatch.setattr(
        PartitionedTable, "training_rows", lambda *it: streamed.append(it) or rows(*it)
    )
    assert_fits_as_whole(data, "--memory=0", options=options)
    assert len(streamed) == 1


@pytest.mark.parametrize(
    ("above", "below", "cause"),
    [
        ("cm,\n", "", "row 2 looks like units"),
        ("", "Total,\n", "row 1002 looks like a totals row"),
        ("", "499500,\n", "row 1002 looks like the sum"),
    ],
)
def test_a_streamed_file_is_asked_about_as_a_whole_one_is(
    above, below, cause, tmp_path, monkeypatch
):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 1)
    rows = "".join(f"{row},{'ab'[row % 2]}\n" for row in range(1000))
    (tmp_path / "odd.csv").write_text(f"size,label\n{above}{rows}{below}")
    whole, streamed = (natfit("fit", "odd.csv", "--target=label", *m) for m in ([], ["--memory=0"]))
    assert cause in whole[2]
    assert streamed == whole


def test_a_value_that_the_sample_misses_still_counts(files, monkeypatch):
    monkeypatch.setattr("natfit.files.partitioned_table._SAMPLED_PARTS", 1)
    files.with_columns(late=pl.int_range(pl.len()) > 1400).write_parquet("whole.parquet")
    assert_fits_as_whole("whole.parquet", "--memory=0")


def test_features_are_judged_on_a_sample_and_reported_on(monkeypatch, tmp_path):
    monkeypatch.setattr("natfit.files.partitioned_table._SAMPLED_PARTS", 2)
    options = ("--target=amount", "--model=linear", "--time=shop", "--report=report.html")
    status, _, err = natfit("fit", "parts/*.parquet", "--memory=0", *options)
    assert status == 0, err
    assert "Read 1,500 rows" in err
    assert "The features were judged on 30 rows" in err
    assert (tmp_path / "model.natfit").exists()
    assert "colour" in (tmp_path / "report.html").read_text()


def test_fit_and_predict_on_a_cluster(cluster, files):
    scheduler = f"--scheduler={cluster.scheduler_address}"
    assert_fits_as_whole("parts/*.parquet", scheduler)
    files.with_columns(pl.col("colour").replace("red", "pink")).write_parquet("new.parquet")
    command = ("predict", "1.natfit", "new.parquet", "--keep=shop")
    (status, out, err), expected = natfit(*command, scheduler), natfit(*command)
    assert (status, err) == (0, expected[2])
    assert "no level for" in err
    assert_frame_equal(pl.read_csv(out.encode()), pl.read_csv(expected[1].encode()))
    status, _, err = natfit("fit", "whole.csv", *FIT, scheduler)
    assert status == 1
    assert "whole.csv is no Parquet file" in err


def test_a_scheduler_that_cannot_be_reached(monkeypatch):
    monkeypatch.setattr(placing, "_CONNECT_SECONDS", 0.3)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        status, _, err = natfit("fit", "whole.parquet", *FIT, "--scheduler", address)
    assert status == 1
    assert err.startswith(f"natfit: cannot reach a Dask scheduler at {address}")
    assert err.count("\n") == 1


def test_a_scheduler_with_no_worker(start_cluster, monkeypatch):
    monkeypatch.setattr(placing, "_WORKER_SECONDS", 0.2)
    with start_cluster(0) as empty:
        status, _, err = natfit(
            "fit", "whole.parquet", *FIT, "--scheduler", empty.scheduler_address
        )
    assert status == 1
    assert "the scheduler has no worker" in err


def test_bad_patterns_and_devices_are_refused(files):
    def error(*arguments):
        status, _, err = natfit(*arguments)
        assert status == 1
        return err

    assert "no file matches none/*.parquet" in error("fit", "none/*.parquet", *FIT)
    assert "is an input" in error("fit", "parts/*.parquet", *FIT, "--out=parts/9.parquet")
    assert "is not there" in error("fit", "whole.parquet", *FIT, "--device=cuda:99")
    output("fit", "whole.parquet", *FIT)
    assert "is not there" in error("predict", "whole.natfit", "whole.csv", "--device=cuda:99")
    files.drop("b").write_parquet("parts/12.parquet")
    assert "and parts/12.parquet has 'b'" in error("fit", "parts/*.parquet", *FIT)
