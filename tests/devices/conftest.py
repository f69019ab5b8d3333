import numpy as np
import pandas as pd
import pytest
import torch

NEEDS_CUDA = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")


@pytest.fixture(params=["torch", pytest.param("cuda", marks=NEEDS_CUDA)])
def device(request):
    """torch on the CPU runs the lines that a GPU does, and the portable kernels."""
    return request.param


@pytest.fixture(autouse=True)
def one_torch_thread():
    """On arrays this small, torch's threads would spend their time waiting for each other."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture(scope="session")
def table():
    """Numbers, a gap, and text with enough levels to be held sparsely on the CPU."""
    rng, rows = np.random.default_rng(0), 1200
    a, b = rng.normal(size=(2, rows))
    town = rng.integers(90, size=rows)
    X = pd.DataFrame({"a": a, "b": np.where(b > 2, np.nan, b), "town": town.astype(str)})
    labels = (2 * np.c_[a, b, town % 2] + rng.gumbel(size=(rows, 3))).argmax(axis=1)
    return X, labels, a * b + town % 2 + rng.normal(size=rows) / 2
