"""Results that are slow to derive, kept in the user's cache folder. Delete one to redo it."""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

FOLDER = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "natfit-benchmarks"


def cached_array(name: str, compute: Callable[[], np.ndarray]) -> np.ndarray:
    return np.load(_filled(f"{name}.npy", lambda path: np.save(path, compute())))


def cached_json(name: str, compute: Callable[[], Any]) -> Any:
    path = _filled(f"{name}.json", lambda path: path.write_text(json.dumps(compute())))
    return json.loads(path.read_text())


def _filled(name: str, write: Callable[[Path], object]) -> Path:
    path = FOLDER / name
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        # An interrupted run must not leave half a file under the final name.
        partial = path.with_stem(f"{path.stem}-partial-{os.getpid()}")
        write(partial)
        partial.replace(path)
    return path
