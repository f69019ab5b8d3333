import numpy as np
import pytest
import torch

from natfit.kernels import tensors


@pytest.fixture(params=["numpy", "torch", "portable"])
def convert(request, monkeypatch):
    """Makes an array for one of the three routes. "portable" is the one that a GPU takes."""
    if request.param == "portable":
        monkeypatch.setattr(tensors, "COMPILED_DEVICES", ())
    return np.asarray if request.param == "numpy" else torch.tensor


@pytest.fixture
def random():
    return np.random.default_rng(0)
