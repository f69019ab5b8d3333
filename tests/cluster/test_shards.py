import operator
from collections import Counter

import dask
import numpy as np
import pytest
from dask.task_spec import Task, TaskRef

from natfit.data import mixing
from natfit.data.mixing import Mixer
from natfit.data.partitioned import Partitioned
from natfit.data.rows import Block, Rows
from natfit.data.schedulers import Scheduler
from natfit.data.shards import InMemory
from natfit.model.operators import Dense


def partitioned(load, count):
    graph = {("load", i): Task(("load", i), load, i) for i in range(count)}
    return Partitioned(Scheduler.current(), graph, lambda i: TaskRef(("load", i)), range(count))


@pytest.mark.parametrize("count", [1, 8, 70])
def test_partitions_give_what_memory_gives(count, memory):
    def work(shards):
        words = shards.map(operator.add, list(range(count))).map(lambda n: f"{n},").keep()
        picks = [None if i % 3 else "x" for i in range(count)]
        return (
            words.reduce(str.upper, operator.add),  # Joining text shows the order of the merges.
            words.gather(len),
            words.select([count - 1]).first(str),
            words.pool(operator.add, "".join, picks).gather(str),
        )

    assert work(partitioned(int, count)) == work(InMemory(range(count)))


def test_what_fits_is_kept_and_the_rest_is_made_again():
    loads = Counter()

    def load(index):
        loads[index] += 1
        return np.ones(100_000 if index == 2 else 100)

    with dask.config.set({"natfit.memory": "100 kB"}):
        shards = partitioned(load, 3).keep()
    assert [shards.reduce(np.sum, operator.add) for _ in range(3)] == [100_200] * 3
    assert loads == {0: 1, 1: 1, 2: 3}


def test_room_is_given_back():
    root = partitioned(lambda index: np.ones(1000), 2)
    before = root._scheduler.room()
    kept = root.map(np.negative).keep()
    kept.gather(len)
    assert root._scheduler.room() == before - 16_000
    del kept
    assert root._scheduler.room() == before


def test_a_task_changes_only_its_own_copy_of_the_state():
    state = []

    def visit(item):
        state.append(item)
        return state

    assert partitioned(int, 3).gather(visit) == [[0], [1], [2]]
    assert state == []


def test_tasks_leave_the_other_cores_alone(client):
    def threads(_):
        from threadpoolctl import threadpool_info

        from natfit.kernels.threads import thread_count

        blas = [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]
        return max(thread_count(), *blas)

    assert partitioned(int, 4).gather(threads) == [1] * 4


def test_a_large_function_is_sent_once_for_a_pass(client, monkeypatch):
    import cloudpickle

    sent, get = [], type(client).get

    def spy(self, graph, *arguments, **options):
        sent.append(len(cloudpickle.dumps(graph)))
        return get(self, graph, *arguments, **options)

    monkeypatch.setattr(type(client), "get", spy)
    weights = np.arange(100_000.0)
    assert partitioned(int, 20).reduce(lambda i: weights[i], operator.add) == 190
    assert weights.nbytes < sum(sent) < 1.1 * weights.nbytes


@pytest.mark.parametrize("count", [5, 100])
def test_a_sweep_of_sorted_blocks_sees_each_row_once_in_fair_rounds(count, monkeypatch):
    monkeypatch.setattr(mixing, "ROUND_BYTES", 0)
    pieces = np.array_split(np.arange(40_000.0), count)
    blocks = InMemory(Block(Dense(ids[:, None]), ids) for ids in pieces)
    rounds = Rows(blocks, np.empty(0)).sweep(
        lambda seen, block: [*seen, block.targets], [], np.random.default_rng(0)
    )
    assert len(rounds) >= 10
    np.testing.assert_array_equal(np.sort(np.concatenate(rounds)), np.arange(40_000))
    for ids in rounds:
        assert np.mean(ids < 10_000) == pytest.approx(0.25, abs=0.05)


def test_memory_does_not_change_the_rounds():
    def rounds(per_trip):
        trips = Mixer(np.array([900, 0, 300]), 100, per_trip).trips(np.random.default_rng(0), 2)
        return [rows.tolist() for shares in trips for rows in shares[0].rows(900)]

    assert rounds(1) == rounds(5) == rounds(100)
