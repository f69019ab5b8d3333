import numpy as np
import pytest


def draw(name, rows, size=1.0, seed=0):
    """X, y and the true output. θ is 3, φ is 0.5 or 2 at a power of 1.4, and ν is 3."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 3))
    output = X @ [0.6, -0.4, 0]
    mean = np.exp(output)
    y = {
        "poisson": lambda: rng.poisson(size * mean),
        "negative_binomial": lambda: rng.poisson(size * mean * rng.gamma(3, 1 / 3, rows)),
        "gamma": lambda: size * rng.gamma(2, mean / 2),
        "tweedie": lambda: size * rng.gamma(1.5 * rng.poisson(mean**0.6 / 1.2), 0.8 * mean**0.4),
        "student_t": lambda: size * (output + 0.3 * rng.standard_t(3, rows)),
        "ordinal": lambda: np.searchsorted([-2, 0, 1], 3 * output + rng.logistic(size=rows)),
    }[name]()
    return X, y, output


@pytest.fixture
def simulated():
    return draw


@pytest.fixture(params=["poisson", "negative_binomial", "gamma", "tweedie", "student_t", "ordinal"])
def family(request):
    return request.param
