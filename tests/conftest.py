import pytest


@pytest.fixture(params=["cpu", "torch"])
def device(request):
    """Where to compute: NumPy, and torch on the CPU, which runs the lines that a GPU does."""
    return request.param
