"""Where a Dask graph runs: on a cluster, or in this process. Only here do the two differ."""

import pickle
import uuid
import weakref
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import cloudpickle
import dask
from dask.task_spec import DataNode, Task
from dask.utils import parse_bytes
from distributed import Client
from distributed.system import MEMORY_LIMIT

from natfit.kernels.threads import thread_count

Graph: TypeAlias = dict[Any, Any]
Node: TypeAlias = Any  # What a Dask task takes as an argument: a task, a reference or data.

_KEPT_SHARE = 0.5  # Of memory. By default, a worker starts to spill to disk at 0.6.
_POOLED_SHARE = 1 / 16  # Of one worker's memory. Merging copies, and networks train side by side.
_MOST_POOLED_BYTES = 1 << 30
_INLINE_BYTES = 4096  # Less than this is cheaper to repeat in each task than to fetch.


class Scheduler:
    """One of Dask's schedulers for a single machine, such as its threads."""

    def __init__(self, get: Callable[..., Any]) -> None:
        self._get = get
        self._kept: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()
        limits, used = self._memory()
        self.pooled_bytes = min(int(min(limits) * _POOLED_SHARE), _MOST_POOLED_BYTES)
        setting = dask.config.get("natfit.memory", None)
        self._room = sum(limits) * _KEPT_SHARE - used if setting is None else parse_bytes(setting)

    @staticmethod
    def current(collection: Any = None) -> "Scheduler":
        """The scheduler that `collection.compute()` would use."""
        get = dask.base.get_scheduler(collections=[collection]) or dask.threaded.get
        on_cluster = isinstance(getattr(get, "__self__", None), Client)
        return Cluster(get) if on_cluster else Scheduler(get)

    def room(self) -> float:
        """The bytes that may still be kept."""
        return self._room - sum(self._kept.values())

    def reserve(self, owner: object, size: int) -> None:
        """Count `size` bytes as kept for as long as `owner` lives."""
        self._kept[owner] = size

    @property
    def cores(self) -> int:
        return thread_count()

    def threads(self, tasks: int) -> int:
        """How many threads each of so many tasks may use."""
        return max(self.cores // tasks, 1)

    def share(self, values: Sequence[Any]) -> list[Node]:
        """Nodes that give each task its own copy of a value, so that a retry starts afresh."""
        parcels = self._deliver([cloudpickle.dumps(value) for value in values])
        return [Task(None, pickle.loads, parcel) for parcel in parcels]

    def run(self, graph: Graph, fetch: list[Any], keep: list[Any]) -> tuple[list[Any], list[Node]]:
        """The values of the keys in `fetch`, and nodes for those in `keep`."""
        fetched, kept = self._get(graph, [fetch, keep])
        return list(fetched), [DataNode(None, value) for value in kept]

    def _memory(self) -> tuple[list[int], int]:
        """Each worker's limit, and the bytes that other work holds."""
        return [MEMORY_LIMIT], 0

    def _deliver(self, parcels: list[bytes]) -> list[Node]:
        return [DataNode(None, parcel) for parcel in parcels]


class Cluster(Scheduler):
    """Everything on its workers is the result of a task, so it can be made again if one dies."""

    def __init__(self, get: Any) -> None:
        self.client: Client = get.__self__
        super().__init__(get)

    @property
    def cores(self) -> int:
        return max(sum(self.client.nthreads().values()), 1)

    def threads(self, tasks: int) -> int:
        return 1  # A worker runs a task on each of its cores.

    def run(self, graph: Graph, fetch: list[Any], keep: list[Any]) -> tuple[list[Any], list[Node]]:
        fetched, kept = self.client.get(graph, [fetch, keep], sync=False)
        return self.client.gather(fetched), kept

    def _memory(self) -> tuple[list[int], int]:
        workers = self.client.scheduler_info(n_workers=-1)["workers"].values()
        limits = [worker["memory_limit"] or MEMORY_LIMIT for worker in workers]
        return limits or [0], sum(worker["metrics"]["managed_bytes"] for worker in workers)

    def _deliver(self, parcels: list[bytes]) -> list[Node]:
        # Not `scatter`, whose data dies with its worker.
        name, nodes = fresh_name("parcel"), super()._deliver(parcels)
        large = [index for index, parcel in enumerate(parcels) if len(parcel) > _INLINE_BYTES]
        if large:
            graph = {(name, index): DataNode((name, index), parcels[index]) for index in large}
            futures = self.client.get(graph, list(graph), sync=False)
            for index, future in zip(large, futures, strict=True):
                nodes[index] = future
        return nodes


def fresh_name(purpose: str) -> str:
    return f"natfit-{purpose}-{uuid.uuid4().hex}"
