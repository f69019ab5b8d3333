"""Factorisations of positive semi-definite matrices."""

import numpy as np

from natfit.arrays import Array, identity, namespace
from natfit.data.blas import serial_blas

# LAPACK is quicker on a small matrix, but holds the GIL. A round figure.
_LARGEST_FOR_LAPACK = 256
# Faster growth takes fewer tries, and may add more than was needed. Both are round figures.
_RIDGE_GROWTH = 100
_LARGEST_RIDGE = 1e6  # Times the mean of the diagonal: far more than rounding could call for.


def inverse_root(matrix: Array) -> Array:
    """An upper triangular R with R Rᵀ = matrix⁻¹.

    Where rounding has made the matrix indefinite, its diagonal is raised until it is not.
    """
    xp = namespace(matrix)
    ridge = float(xp.finfo(matrix.dtype).eps)
    root = _try_inverse_root(matrix)
    while root is None:
        ridge *= _RIDGE_GROWTH
        if ridge > _LARGEST_RIDGE:
            raise FloatingPointError("the curvature is not finite")
        scale = xp.linalg.trace(matrix) / len(matrix) + xp.finfo(matrix.dtype).tiny ** 0.25
        root = _try_inverse_root(matrix + ridge * scale * identity(len(matrix), matrix))
    return root


def _try_inverse_root(matrix: Array) -> Array | None:
    # The array API has no triangular inverse, and a general one is five times slower.
    if isinstance(matrix, np.ndarray):
        return _by_halves(matrix) if len(matrix) > _LARGEST_FOR_LAPACK else _by_lapack(matrix)
    import torch

    upper, failed = torch.linalg.cholesky_ex(matrix, upper=True)
    if failed:
        return None
    return torch.linalg.solve_triangular(upper, identity(len(matrix), matrix), upper=True)


@serial_blas()  # SciPy has its own pool of threads, which would fight NumPy's.
def _by_lapack(matrix: np.ndarray) -> np.ndarray | None:
    from scipy.linalg import get_lapack_funcs

    factorise, invert = get_lapack_funcs(("potrf", "trtri"), (matrix,))
    lower, failed = factorise(matrix.T, lower=True)
    return None if failed else invert(lower, lower=True, overwrite_c=True)[0].T


def _by_halves(matrix: np.ndarray) -> np.ndarray | None:
    """Block elimination. SciPy's LAPACK holds the GIL, and matrix products do not."""
    half, root = len(matrix) // 2, np.zeros_like(matrix)
    if (first := _try_inverse_root(matrix[:half, :half])) is None:
        return None
    coupling = first.T @ matrix[:half, half:]
    if (second := _try_inverse_root(matrix[half:, half:] - coupling.T @ coupling)) is None:
        return None
    root[:half, :half], root[half:, half:] = first, second
    root[:half, half:] = -first @ (coupling @ second)
    return root


def inverse(matrix: Array) -> Array:
    root = inverse_root(matrix)
    return root @ root.T


def plus_diagonal(matrix: Array, diagonal: Array) -> Array:
    """`matrix`, or each of a stack of them, with `diagonal` added along its diagonal."""
    result = namespace(matrix).asarray(matrix, copy=True)
    along = np.arange(matrix.shape[-1])
    result[..., along, along] += diagonal
    return result


def root_log_det(root: Array) -> float:
    """log det(R Rᵀ) for a triangular R."""
    xp = namespace(root)
    return 2 * float(xp.sum(xp.log(xp.linalg.diagonal(root))))


def squared_lengths(matrix: Array) -> Array:
    """Each row's sum of squares."""
    return namespace(matrix).vecdot(matrix, matrix)
