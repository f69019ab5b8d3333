from itertools import pairwise

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster


@pytest.fixture(scope="session")
def start_cluster():
    """Starts worker processes, on loopback."""

    def start(workers=2, **options):
        loopback = {"host": "127.0.0.1", "dashboard_address": None}
        return LocalCluster(n_workers=workers, threads_per_worker=1, **loopback, **options)

    return start


@pytest.fixture(scope="session")
def cluster(start_cluster):
    with start_cluster() as running:
        yield running


@pytest.fixture
def client(cluster):
    with Client(cluster) as connected:
        connected.wait_for_workers(2)
        yield connected


@pytest.fixture(params=["kept", "streamed"])
def memory(request):
    with dask.config.set({"natfit.memory": 0 if request.param == "streamed" else None}):
        yield


@pytest.fixture(scope="session")
def table():
    """Sorted by class. One level occurs only in the last class, and some cells are gaps."""
    rng, rows = np.random.default_rng(0), 1500
    a, b = rng.normal(size=(2, rows))
    colour = rng.choice(["red", "green", "blue"], rows).astype(object)
    logits = 1.5 * np.c_[a, b, colour == "red"] + rng.gumbel(size=(rows, 3))
    frame = pd.DataFrame({"a": a, "b": 100 + 10 * b, "colour": colour})
    frame["label"] = np.array(["ant", "bee", "cat"])[logits.argmax(axis=1)]
    frame["amount"] = 2 * a - b + (colour == "blue") + rng.normal(size=rows)
    frame["weight"] = rng.integers(0, 4, rows).astype(float)
    frame.loc[::50, "a"], frame.loc[::70, "colour"] = np.nan, None
    frame = frame.sort_values("label", kind="stable", ignore_index=True)
    frame.loc[rows - 20 :, "colour"] = "mauve"
    return frame


@pytest.fixture(scope="session")
def unevenly():
    """Cuts a frame into ten partitions, of which the first is empty, and another too."""

    def cut(frame):
        ends = (np.array([0, 0, 1, 90, 90, 300, 310, 500, 700, 950, 1000]) * len(frame)) // 1000
        pieces = [dask.delayed(frame.iloc[start:stop]) for start, stop in pairwise(ends)]
        return dd.from_delayed(pieces, meta=frame.iloc[:0])

    return cut
