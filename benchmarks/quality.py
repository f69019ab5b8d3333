"""natfit's defaults on public tables, beside CatBoost's and RealMLP's: test log loss, or RMSE.

The peers' losses on the main tables are recorded ones, from the same splits. RealMLP is pytabkit's
tuned default, stopped on cross entropy and without label smoothing. CatBoost is timed afresh, on
all cores like natfit. Times are totals over a table's splits.
"""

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
    SHARE,
    cell,
    duration_cell,
    loss_and_seconds,
    natfit_model,
    print_first_call,
    print_geometric_mean,
    ratio,
    suite_parser,
    timed,
)

RECORDED = Path(__file__).parent / "peers" / "recorded_losses.csv"
PEERS = ("CatBoost", "RealMLP")


class Outcome(NamedTuple):
    loss_shares: dict[str, float | None]
    seconds: float
    catboost_seconds: float | None


def main(argv: list[str]) -> None:
    parser = suite_parser(__doc__, ALL_TABLES)
    parser.set_defaults(only=None)
    parser.add_argument("--extra", action="store_true", help="other tables, to expose tuning")
    parser.add_argument("--model", choices=("Auto", "Net", "Linear"), default="Auto")
    options = parser.parse_args(argv)
    names = options.only or list(EXTRA_TABLES if options.extra else TABLES)
    print_first_call(partial(_time_natfit, options.model, table_splits("penguins")[0]))
    print_header(
        *("Table", options.model, "CatBoost", "÷ CatBoost", "RealMLP", "÷ RealMLP"),
        *("natfit's time", "CatBoost's time"),
    )
    _print_summary([_compare(name, options.model, not options.no_peer) for name in names])
    if "letter" in names and options.model == "Auto":
        loss, seconds = loss_and_seconds(table_splits("letter"), partial(_time_natfit, "Net"))
        print(f"\nNetClassifier() on letter: test log loss {loss:.4f}, in {duration(seconds)}.")


def peer_losses(name: str) -> dict[str, float]:
    if name in TABLES:
        return pd.read_csv(RECORDED, index_col="table").loc[name].to_dict()
    measure = partial(loss_and_seconds, table_splits(name), _time_catboost)
    return cached_json(f"quality/{name}", lambda: {"CatBoost": measure()[0]})


def _time_natfit(family: str, split: Split) -> tuple[Any, float]:
    return timed(partial(split.fit, natfit_model(family, split)))


def _time_catboost(split: Split) -> tuple[Any, float]:
    return timed(partial(split.fit, catboost(split)))


def _compare(name: str, family: str, times_catboost: bool) -> Outcome:
    splits, peers = table_splits(name), peer_losses(name)
    loss, seconds = loss_and_seconds(splits, partial(_time_natfit, family))
    catboost_seconds = loss_and_seconds(splits, _time_catboost)[1] if times_catboost else None
    shares = {peer: ratio(loss, peers.get(peer)) for peer in PEERS}
    cells = [name, cell(loss, LOSS)]
    for peer in PEERS:
        cells += [cell(peers.get(peer), LOSS), cell(shares[peer], SHARE)]
    print_row((*cells, duration(seconds), duration_cell(catboost_seconds)))
    return Outcome(shares, seconds, catboost_seconds)


def _print_summary(outcomes: list[Outcome]) -> None:
    for peer in PEERS:
        shares = (outcome.loss_shares[peer] for outcome in outcomes)
        print_geometric_mean(f"Loss as a share of {peer}'s", shares)
    total = sum(outcome.seconds for outcome in outcomes)
    print(f"\nnatfit's total time: {duration(total)}.")
    if peer_total := sum(outcome.catboost_seconds or 0 for outcome in outcomes):
        print(f"That is {total / peer_total:.2f} of CatBoost's {duration(peer_total)}.")
