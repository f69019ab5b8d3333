import contextlib
import io
from pathlib import Path
from typing import NamedTuple

import polars as pl
import pytest

from natfit.cli import main


class Result(NamedTuple):
    status: int
    out: str
    err: str

    def frame(self):
        assert self.status == 0, self.err
        return pl.read_csv(self.out.encode())


@pytest.fixture(scope="session")
def natfit():
    """Runs a command in this process."""

    def run(*arguments):
        out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8") for _ in range(2))
        with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
            status = main(list(map(str, arguments)))
        return Result(status, *(stream.detach().getvalue().decode() for stream in (out, err)))

    return run


@pytest.fixture(scope="session")
def penguins():
    return Path(__file__).parents[2] / "examples" / "penguins.csv"


@pytest.fixture(scope="session")
def fitted(natfit, penguins, tmp_path_factory):
    """A linear model of the penguins for a target, and what `fit` printed."""
    models = {}

    def fitted(target):
        if target not in models:
            path = tmp_path_factory.mktemp("model") / "penguins.natfit"
            result = natfit("fit", penguins, "--target", target, "--model=linear", "--out", path)
            assert result.status == 0, result.err
            models[target] = path, result
        return models[target]

    return fitted


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
