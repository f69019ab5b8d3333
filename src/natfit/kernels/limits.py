"""How many threads, and how much memory, the user and the operating system allow."""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path

import threadpoolctl

# joblib and Dask set the first of these in their worker processes.
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS")
_BLAS_VARIABLES = ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "BLIS_NUM_THREADS")
# psutil sees the whole machine. Linux's two versions of cgroups give a container's share.
_CONTAINER_MEMORY = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def memory_limit() -> int:
    """The bytes that the machine has, or a container's share of them."""
    import psutil

    limit: int = psutil.virtual_memory().total
    for path in _CONTAINER_MEMORY:
        with suppress(OSError, ValueError):
            limit = min(limit, int(Path(path).read_text()))
    return limit


@cache
def core_count() -> int:
    """The cores that the affinity mask and a container's quota allow."""
    import joblib  # Slow to import, and a small call needs no threads.

    return joblib.cpu_count()


def allowed_threads() -> int:
    """The tightest of the cores, the environment and threadpoolctl."""
    default = _default_threads()
    return min(default, _Controller.limit or inherited_limit() or default)


def inherited_limit() -> int | None:
    """A threadpoolctl limit from before this import. BLAS got it, and shows when it is lifted."""
    global _blas_at_import
    if _blas_at_import is not None and _blas_threads() > _blas_at_import:
        _blas_at_import = None
    return _blas_at_import


def _default_threads() -> int:
    # OpenMP takes a list, one number for each level of nesting.
    settings = (os.environ.get(name, "").partition(",")[0].strip() for name in _THREAD_VARIABLES)
    return min(filter(None, [core_count(), *(int(it) for it in settings if it.isdecimal())]))


def _blas_threads() -> int:
    return max((library.num_threads or 0 for library in _blas.lib_controllers), default=0)


class _Controller(threadpoolctl.LibController):
    """Shows our pool to threadpoolctl, which finds pools by the libraries that are loaded."""

    user_api = internal_api = "natfit"
    filename_prefixes = ("libllvmlite", "llvmlite")
    limit: int | None = None

    def get_num_threads(self) -> int:
        return allowed_threads()

    def set_num_threads(self, num_threads: int) -> None:
        if num_threads != allowed_threads():  # threadpoolctl also restores what it never changed.
            _Controller.limit = num_threads if num_threads < _default_threads() else None

    def get_version(self) -> None:
        return None


_blas = threadpoolctl.ThreadpoolController().select(user_api="blas")
_blas_at_import: int | None = None
# A variable that limits BLAS alone is no limit on us.
if 0 < _blas_threads() < (os.cpu_count() or 1) and not any(map(os.getenv, _BLAS_VARIABLES)):
    _blas_at_import = _blas_threads()
threadpoolctl.register(_Controller)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=core_count.cache_clear)  # A worker may be pinned to a core.
