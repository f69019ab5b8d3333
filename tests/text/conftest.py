import numpy as np
import pandas as pd
import pytest

GOOD, BAD = ["superb", "tasty", "fresh", "lovely"], ["stale", "bitter", "mouldy", "awful"]


@pytest.fixture(scope="session")
def reviews():
    """Makes rows whose class follows from `x` and from one word among made-up others."""
    letters = np.random.default_rng(0).choice(list("bcdfgklmnprstvaeiou"), (1500, 5))
    filler = ["".join(word) for word in letters]

    def make(rows, seed=0):
        rng = np.random.default_rng(seed)
        good, x = rng.random(rows) < 0.5, rng.normal(size=rows)
        words = rng.choice(filler, (rows, 8)).astype(object)
        telling = np.where(good, rng.choice(GOOD, rows), rng.choice(BAD, rows))
        words[np.arange(rows), rng.integers(8, size=rows)] = telling
        logits = x + np.where(good, 2.5, -2.5)
        X = pd.DataFrame({"x": x, "review": list(map(" ".join, words))})
        return X, logits + rng.logistic(size=rows) > 0, logits

    return make
