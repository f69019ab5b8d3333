"""Generated rows of any size, made hard in the ways that real tables are."""

import numpy as np

CONDITION_NUMBER = 1e4
ROWS_PER_BLOCK = 10_000


def correlated_classes(
    rows: int, columns: int, classes: int = 2, dtype: type = np.float64
) -> tuple[np.ndarray, np.ndarray]:
    """Columns whose covariance has condition number 1e4, with noisy labels in unequal classes.

    The rows are drawn in blocks, so the peak memory is little more than the result's.
    """
    rng = np.random.default_rng(0)
    rotation, _ = np.linalg.qr(rng.standard_normal((columns, columns)))
    mixing = np.geomspace(1, CONDITION_NUMBER**-0.5, columns)[:, None] * rotation
    # The labels depend on every direction alike, the narrowest included.
    weights = rng.standard_normal((columns, classes)) * 1.5 / np.sqrt(columns)
    offsets = np.linspace(0, -2, classes)
    X, y = np.empty((rows, columns), dtype), np.empty(rows, np.int64)
    for start in range(0, rows, ROWS_PER_BLOCK):
        block = slice(start, start + ROWS_PER_BLOCK)
        factors = rng.standard_normal(X[block].shape)
        logits = factors @ weights + offsets
        X[block] = factors @ mixing
        y[block] = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    return X, y
