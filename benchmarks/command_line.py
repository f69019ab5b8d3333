"""The command line as whole processes: start-up, small and large tables, and a long stream."""

import argparse
import compileall
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import natfit
from benchmarks.datasets.cache import FOLDER
from benchmarks.harness import duration, print_header, print_row

NATFIT = (sys.executable, "-m", "natfit")
PEER = (sys.executable, Path(__file__).with_name("command_line_peer.py"))
PENGUINS = Path(__file__).parents[1] / "examples" / "penguins.csv"
SOLVERS = ("newton-cg", "newton-cholesky", "lbfgs")
NUMBER_COLUMNS = 10
LEVELS = (3, 12, 50, 400)
COPIES_STREAMED = 10
FIT_PENGUINS = """
import natfit, pandas as pd
X = pd.read_csv({path!r}).dropna()
y = X.pop("species" if "Classifier" in {name!r} else "body_mass_g")
X = X if {is_frame} else X.select_dtypes("number").to_numpy(float)
natfit.{name}().fit(X, y)
"""


class Run(NamedTuple):
    seconds: float
    megabytes: float
    output: str


def run(*command: object, **variables: str) -> Run:
    start = time.perf_counter()
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as notes:
        words, environment = list(map(str, command)), os.environ | variables
        process = subprocess.Popen(words, stdout=output, stderr=notes, env=environment)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        notes.seek(0)
        if process.returncode:
            raise RuntimeError(f"{command} failed: {notes.read()}")
        unit = 1 if sys.platform == "darwin" else 1024
        return Run(seconds, usage.ru_maxrss * unit / 1e6, output.read())


def median_run(repeats: int, *command: object, **variables: str) -> Run:
    runs = [run(*command, **variables) for _ in range(repeats)]
    seconds = statistics.median(each.seconds for each in runs)
    return Run(seconds, max(each.megabytes for each in runs), runs[-1].output)


def show(case: str, measured: Run, remark: str = "") -> None:
    print_row((case, duration(measured.seconds), f"{measured.megabytes:,.0f} MB", remark))


def write_table(path: Path, rows: int) -> None:
    """Correlated numbers with gaps, and text columns of uneven levels that bear on the label."""
    import numpy as np
    import polars as pl

    from benchmarks.datasets.synthetic import correlated_classes

    rng = np.random.default_rng(0)
    X, y = correlated_classes(rows, NUMBER_COLUMNS)
    X[rng.random(rows) < 0.02, 0] = np.nan
    columns = {f"x{i}": pl.Series(x.round(5), nan_to_null=True) for i, x in enumerate(X.T)}
    for count in LEVELS:
        odds = np.exp(0.4 * rng.standard_normal((2, count))) / np.arange(1, count + 1)
        first, second = (rng.choice(count, rows, p=row / row.sum()) for row in odds)
        names = pl.Series([f"level {code} of {count}" for code in range(count)])
        columns[f"text{count}"] = names.gather(np.where(y, second, first))
    columns["label"] = pl.Series(["no", "yes"]).gather(y)
    draft = path.with_suffix(".part")
    pl.DataFrame(columns).write_csv(draft)
    draft.replace(path)


def large_table(rows: int) -> Path:
    path = FOLDER / f"command-line-{rows}.csv"
    if not path.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        # A child starts with its parent's peak memory on record, so the parent stays small.
        with ProcessPoolExecutor(1) as elsewhere:
            elsewhere.submit(write_table, path, rows).result()
    return path


def small(options: argparse.Namespace, folder: Path) -> None:
    show("`natfit --help`", median_run(3 * options.repeats, *NATFIT, "--help"))
    fit = (*NATFIT, "fit", PENGUINS, "--target", "species", "--out", folder / "small.natfit")
    run(*fit)
    show("Penguins: `fit`", median_run(options.repeats, *fit))
    predict = (*NATFIT, "predict", folder / "small.natfit", PENGUINS)
    show("Penguins: `predict`", median_run(options.repeats, *predict))


def first(options: argparse.Namespace, folder: Path) -> None:
    """Commands with an empty cache of kernels, as after installing, beside their later runs."""

    def in_turn(commands: dict[str, tuple[object, ...]]) -> None:
        cache = tempfile.mkdtemp(dir=folder)
        for case, command in commands.items():
            compiling = run(*command, NUMBA_CACHE_DIR=cache)
            later = median_run(options.repeats, *command, NUMBA_CACHE_DIR=cache).seconds
            remark = f"{compiling.seconds - later:.1f} s more than the later {duration(later)}"
            show(f"First {case}", compiling, remark=remark)

    model = folder / "first.natfit"
    fit = (*NATFIT, "fit", PENGUINS, "--target", "species", "--out", model)
    in_turn(
        {"`fit` of the penguins": fit, "`predict` after it": (*NATFIT, "predict", model, PENGUINS)}
    )
    for name in ("LinearClassifier", "NetClassifier", "AutoClassifier", "AutoRegressor"):
        for kind in ("array", "frame"):
            code = FIT_PENGUINS.format(path=str(PENGUINS), name=name, is_frame=kind == "frame")
            in_turn({f"`{name}`, on a small {kind}": (sys.executable, "-c", code)})
    rows = options.rows
    in_turn({f"`fit --model linear`, {rows:,} rows": fit_command(large_table(rows), folder)})


def fit_command(data: Path, folder: Path) -> tuple[object, ...]:
    model = folder / "large.natfit"
    return (*NATFIT, "fit", data, "--target=label", "--model=linear", "--out", model, "--json")


def peer_fit_command(data: Path, folder: Path, solver: str) -> tuple[object, ...]:
    return (*PEER, "fit", data, "label", folder / "peer.joblib", solver)


def large(options: argparse.Namespace, folder: Path) -> None:
    data = large_table(options.rows)
    peers = []
    for solver in options.solvers:
        peer = median_run(options.repeats, *peer_fit_command(data, folder, solver))
        loss = float(peer.output.split()[0])
        show(f"pandas and scikit-learn, {solver}", peer, remark=f"held-out loss {loss:.4f}")
        peers.append(peer.seconds)
    ours = median_run(options.repeats, *fit_command(data, folder))
    loss = json.loads(ours.output)["held_out"]["model"]["loss"]
    remark = f"{min(peers) / ours.seconds:.2f}x the best; held-out loss {loss:.4f}"
    show(f"`fit --model linear`, {options.rows:,} rows", ours, remark)


def commands(options: argparse.Namespace, folder: Path) -> None:
    """Each command on a tenth of the large table and on all of it, beside the peer's."""
    model, peer_model, out = folder / "large.natfit", folder / "peer.joblib", folder / "out.csv"
    report = ("--report", folder / "report.html")
    for rows in (options.rows // 10, options.rows):
        data = large_table(rows)
        pairs = {
            "fit": (fit_command(data, folder), peer_fit_command(data, folder, options.solvers[0])),
            "predict": (
                (*NATFIT, "predict", model, data, "--out", out),
                (*PEER, "predict", peer_model, data, out),
            ),
            "evaluate": (
                (*NATFIT, "evaluate", model, data),
                (*PEER, "evaluate", peer_model, data, "label"),
            ),
            "evaluate --report": ((*NATFIT, "evaluate", model, data, *report), None),
            "show": ((*NATFIT, "show", model), None),
        }
        for name, (own, peers) in pairs.items():
            ours, remark = median_run(options.repeats, *own), ""
            if peers:
                seconds = median_run(options.repeats, *peers).seconds
                remark = f"{seconds / ours.seconds:.2f}x the peer's {duration(seconds)}"
            show(f"`{name}`, {rows:,} rows", ours, remark=remark)


def stream(options: argparse.Namespace, folder: Path) -> None:
    data, longer = large_table(options.rows), folder / "longer.csv"
    if not (folder / "large.natfit").exists():
        run(*fit_command(data, folder))
    with longer.open("wb") as copies:
        for copy in range(COPIES_STREAMED):
            with data.open("rb") as source:
                if copy:
                    source.readline()
                copies.writelines(iter(lambda: source.read(2**20), b""))
    for suffix in options.formats:
        out = folder / f"predictions.{suffix}"
        measured = run(*NATFIT, "predict", folder / "large.natfit", longer, "--out", out)
        rows = COPIES_STREAMED * options.rows
        show(f"`predict`, {rows:,} rows, to {suffix}", measured)


CASES = {"small": small, "first": first, "large": large, "commands": commands, "stream": stream}


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="command_line", description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--rows", type=int, default=1_000_000, help="of the large table")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--solvers", nargs="+", choices=SOLVERS, default=SOLVERS)
    parser.add_argument("--formats", nargs="+", default=["csv", "parquet"])
    options = parser.parse_args(argv)
    compileall.compile_dir(Path(natfit.__file__).parent, quiet=1)  # As pip does on installing.
    print_header("Case", "Time", "Peak memory", "Remarks")
    with tempfile.TemporaryDirectory() as folder:
        for case in options.cases:
            CASES[case](options, Path(folder))
