"""Turning each expected failure into one line and an exit status."""

import functools
import os
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import typer

_CLOSED_PIPE = 141  # What a shell reports for a program that SIGPIPE ended.


def reported(command: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        from natfit.cli import terminal

        try:
            with warnings.catch_warnings():
                warnings.showwarning = lambda message, *_, **__: terminal.note(str(message))
                command(**arguments)
            sys.stdout.flush()
        except BrokenPipeError:
            _abandon_output()
            raise typer.Exit(_CLOSED_PIPE) from None
        except (ValueError, OSError, MemoryError) as error:
            terminal.note(f"natfit: {_explain(error)}")
            try:
                sys.stdout.flush()
            except OSError:
                _abandon_output()
            raise typer.Exit(1) from None

    return run


def _explain(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "there is not enough memory for this"
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error)


def _abandon_output() -> None:
    """Python flushes standard output on its way out, and would complain a second time."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


@contextmanager
def reading(data: str) -> Iterator[None]:
    """Put the file's name in front of any complaint about its content."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{name_of(data)}: {error}") from error


def name_of(data: str) -> str:
    return "standard input" if data == "-" else data
