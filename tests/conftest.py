import pytest


@pytest.fixture(params=["cpu", "torch"])
def device(request):
    """Where to compute: NumPy, and torch on the CPU, which runs the lines that a GPU does."""
    if request.param == "torch":
        import torch

        torch.set_num_threads(1)  # Its threads spin, and would starve the other test processes.
    return request.param
