"""Nothing is lost, whatever happens to the process or its outputs."""

import gzip
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

NATFIT = [sys.executable, "-m", "natfit"]
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's devices and limits")


@pytest.fixture(scope="module")
def long_file(penguins, tmp_path_factory):
    header, rows = penguins.read_text().split("\n", 1)
    path = tmp_path_factory.mktemp("long") / "long.csv"
    path.write_text(f"{header}\n{rows * 3000}")
    return path


@pytest.fixture
def model(fitted):
    return fitted("species")[0]


def imported(*arguments):
    command = [sys.executable, "-X", "importtime", *NATFIT[1:], *arguments]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    return {line.rpartition("|")[2].strip() for line in log.splitlines()}


def test_each_command_imports_only_what_it_needs(model, penguins):
    assert not imported("--help") & {"numpy", "polars", "rich.console"}
    assert not imported("predict", model, penguins) & {"sklearn", "matplotlib", "pandas"}


@pytest.mark.parametrize("name", ["data.csv", "./link.csv", "hard.csv"])
def test_an_output_never_overwrites_an_input(natfit, model, penguins, name):
    shutil.copy(penguins, "data.csv")
    Path("link.csv").symlink_to("data.csv")
    Path("hard.csv").hardlink_to("data.csv")
    for command in (
        ("fit", "data.csv", "--target", "species", "--out"),
        ("fit", "data.csv", "--target", "species", "--report"),
        ("predict", model, "data.csv", "--out"),
        ("evaluate", model, "data.csv", "--report"),
    ):
        assert "is an input" in natfit(*command, name).err
    assert Path("data.csv").read_bytes() == penguins.read_bytes()


def test_nor_the_file_behind_standard_input(natfit, model, penguins, monkeypatch):
    shutil.copy(penguins, "data.csv")
    with Path("data.csv").open() as source:
        monkeypatch.setattr(sys, "stdin", source)
        assert "is an input" in natfit("predict", model, "-", "--out", "data.csv").err


def test_the_default_name_replaces_no_model(natfit, penguins):
    Path("penguins.natfit").write_text("an earlier model")
    assert "penguins-2.natfit" in natfit("fit", penguins, "--target=sex", "--model=linear").out
    assert Path("penguins.natfit").read_text() == "an earlier model"


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_leaves_the_old_output(model, long_file, stop):
    Path("out.csv").write_text("old")
    command = [*NATFIT, "predict", model, long_file, "--out", "out.csv"]
    process = subprocess.Popen(
        command,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    while not any(draft.stat().st_size for draft in Path().glob(".*.part")):
        assert process.poll() is None
        time.sleep(0.002)
    process.send_signal(stop)
    assert process.communicate()[1] == b""
    assert Path("out.csv").read_text() == "old"
    if stop != signal.SIGKILL:
        assert (process.returncode, os.listdir()) == (128 + stop, ["out.csv"])  # noqa: PTH208


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_a_full_disk_is_one_line(natfit, model, penguins, name):
    Path(name).symlink_to("/dev/full")
    status, _, err = natfit("predict", model, penguins, "--out", name)
    assert status == 1
    assert "No space left" in err and err.count("\n") == 1


def test_a_late_error_leaves_the_old_output(natfit, model, penguins):
    Path("out.csv").write_text("old")
    Path("bad.csv").write_text(penguins.read_text() + "Adelie,Dream,long,1,1,1,male,2007\n")
    assert "row 346" in natfit("predict", model, "bad.csv", "--out", "out.csv").err
    assert Path("out.csv").read_text() == "old"


def test_a_closed_pipe_ends_quietly(model, long_file):
    with long_file.open() as source:
        pipes = {"stdin": source, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with subprocess.Popen([*NATFIT, "predict", model, "-"], **pipes) as process:
            assert process.stdout.readline().startswith(b"prediction,")
            process.stdout.close()
            assert (process.stderr.read(), process.wait()) == (b"", 141)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: gzip.compress(b"1,2\n" * 2**22) * 1000, "unpacks to over"),
        (lambda: b"y" + b",x" * 5_000_000, "too many columns"),
        (lambda: b"y,x\n" + b"1" * 50_000_000, "characters in one line"),
        (lambda: b"y" + b",x" * 90_000 + b"\n" * 500_000, "no rows of data"),
    ],
    ids=["16 GB of gzip", "columns", "line", "blank lines under a wide header"],
)
def test_a_refusal_fits_under_caps_on_memory_and_time(make, cause):
    import resource

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))
        resource.setrlimit(resource.RLIMIT_CPU, (60, 60))

    Path("large").write_bytes(make())
    few_threads = os.environ | {"POLARS_MAX_THREADS": "2", "OPENBLAS_NUM_THREADS": "1"}
    command = [*NATFIT, "fit", "large", "--target=y"]
    result = subprocess.run(
        command, capture_output=True, text=True, preexec_fn=cap, env=few_threads
    )
    assert result.returncode == 1
    assert cause in result.stderr


def test_a_terminal_sees_progress(penguins):
    import pty

    screen, terminal = pty.openpty()
    command = [*NATFIT, "fit", penguins, "--target=sex", "--model=linear"]
    environment = os.environ | {"TERM": "xterm"}
    with subprocess.Popen(command, stdout=terminal, stderr=terminal, env=environment):
        os.close(terminal)
        shown = b""
        while b"Saved the model" not in shown:
            shown += os.read(screen, 4096)
    os.close(screen)
    assert b"Fitting" in shown and b"\x1b[" in shown
