"""The command line. It parses, calls and prints, and imports a layer only when a command runs."""

import atexit
import gc
import io
import signal
import sys
from collections.abc import Sequence

from natfit.cli.commands import app

_OBJECTS_BETWEEN_COLLECTIONS = 100_000  # Imports make many objects, and hardly any garbage.


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status."""
    atexit.register(gc.freeze)  # A last collection of every module would take a tenth of a second.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    # As an exception, a request to stop unwinds through the writers, which remove their drafts.
    previous = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        app(arguments, prog_name="natfit", windows_expand_args=False)
    except SystemExit as stop:
        return int(stop.code or 0)
    finally:
        signal.signal(signal.SIGTERM, previous)
    return 0
