"""natfit's defaults on public tables, beside CatBoost's and RealMLP's: test log loss, or RMSE.

The peers' losses on the main tables are recorded ones, from the same splits. RealMLP is pytabkit's
tuned default, stopped on cross entropy and without label smoothing. CatBoost is timed afresh, on
all cores like natfit. Times are totals over a table's splits. CPU time sums over the cores, and
changes less than wall time does on a busy machine.
"""

import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from benchmarks.datasets.cache import cached_json
from benchmarks.datasets.split import Split
from benchmarks.datasets.tables import ALL_TABLES, EXTRA_TABLES, TABLES, table_splits
from benchmarks.harness import duration, print_header, print_row
from benchmarks.peers.boosting import catboost
from benchmarks.suite import (
    LOSS,
    NOT_MEASURED,
    SHARE,
    cell,
    natfit_model,
    print_first_call,
    print_geometric_mean,
    ratio,
    suite_parser,
)

RECORDED = Path(__file__).parent / "peers" / "recorded_losses.csv"
PEERS = ("CatBoost", "RealMLP")


class Run(NamedTuple):
    """One model on all of a table's splits."""

    loss: float
    seconds: float
    cpu_seconds: float

    @classmethod
    def of(cls, model_for: Callable[[Split], Any], splits: list[Split]) -> "Run":
        losses, seconds, cpu_seconds = [], 0.0, 0.0
        for split in splits:
            model, start, cpu_start = model_for(split), time.perf_counter(), time.process_time()
            split.fit(model)
            seconds += time.perf_counter() - start
            cpu_seconds += time.process_time() - cpu_start
            losses.append(split.test_loss(model))
        return cls(statistics.fmean(losses), seconds, cpu_seconds)


class Outcome(NamedTuple):
    loss_shares: dict[str, float | None]
    natfit: Run
    catboost: Run | None


def main(argv: list[str]) -> None:
    parser = suite_parser(__doc__, ALL_TABLES)
    parser.set_defaults(only=None)
    parser.add_argument("--extra", action="store_true", help="other tables, to expose tuning")
    parser.add_argument("--model", choices=("Auto", "Net", "Linear"), default="Auto")
    parser.add_argument("--store-rows", action="store_true", help="fit with store_rows=True")
    options = parser.parse_args(argv)
    if options.store_rows and options.model == "Net":
        parser.error("a network stores no rows")
    names = options.only or list(EXTRA_TABLES if options.extra else TABLES)
    parameters = {"store_rows": True} if options.store_rows else {}
    model_for = partial(natfit_model, options.model, **parameters)
    print_comparison(names, options.model, model_for, PEERS, not options.no_peer)
    if "letter" in names and options.model == "Auto" and not options.store_rows:
        run = Run.of(partial(natfit_model, "Net"), table_splits("letter"))
        print(f"\nNetClassifier() on letter: test log loss {run.loss:.4f}, in {_times(run)}.")


def print_comparison(
    names: list[str],
    label: str,
    model_for: Callable[[Split], Any],
    peers: tuple[str, ...],
    times_catboost: bool,
) -> None:
    print_first_call(partial(Run.of, model_for, table_splits("penguins")[:1]))
    losses = (title for peer in peers for title in (peer, f"÷ {peer}"))
    print_header("Table", label, *losses, "natfit's time (CPU)", "CatBoost's time (CPU)")
    _print_summary([_compare(name, model_for, peers, times_catboost) for name in names], peers)


def peer_losses(name: str) -> dict[str, float]:
    recorded = pd.read_csv(RECORDED, index_col="table")
    if name in recorded.index:
        return recorded.loc[name].dropna().to_dict()
    measure = partial(Run.of, catboost, table_splits(name))
    return cached_json(f"quality/{name}", lambda: {"CatBoost": measure().loss})


def _compare(
    name: str, model_for: Callable[[Split], Any], peers: tuple[str, ...], times_catboost: bool
) -> Outcome:
    splits, losses = table_splits(name), peer_losses(name)
    own, peer_run = Run.of(model_for, splits), Run.of(catboost, splits) if times_catboost else None
    shares = {peer: ratio(own.loss, losses.get(peer)) for peer in peers}
    cells = [name, cell(own.loss, LOSS)]
    for peer in peers:
        cells += [cell(losses.get(peer), LOSS), cell(shares[peer], SHARE)]
    print_row((*cells, _times(own), _times(peer_run)))
    return Outcome(shares, own, peer_run)


def _times(run: Run | None) -> str:
    return NOT_MEASURED if run is None else f"{duration(run.seconds)} ({duration(run.cpu_seconds)})"


def _print_summary(outcomes: list[Outcome], peers: tuple[str, ...]) -> None:
    for peer in peers:
        shares = [outcome.loss_shares[peer] for outcome in outcomes]
        print_geometric_mean(f"Loss as a share of {peer}'s", shares)
        if known := [share for share in shares if share is not None]:
            wins = sum(share < 1 for share in known)
            print(f"The median is {statistics.median(known):.3f}, and natfit wins on {wins}.")
    print()
    for clock, label in (("seconds", "time"), ("cpu_seconds", "CPU time")):
        total = sum(getattr(outcome.natfit, clock) for outcome in outcomes)
        line = f"natfit's total {label}: {duration(total)}"
        if peer_total := sum(getattr(own.catboost, clock) for own in outcomes if own.catboost):
            line += f", which is {total / peer_total:.2f} of CatBoost's {duration(peer_total)}"
        print(f"{line}.")
