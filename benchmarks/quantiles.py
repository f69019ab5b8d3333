"""AutoRegressor's quantiles of counts and amounts, beside CatBoost's quantile regression.

The score is the mean pinball loss at the ten levels 0.05, 0.15, … 0.95. CatBoost's losses on the
main tables are recorded ones, from the same splits. It is timed afresh, on all cores like natfit.
Times are totals over a table's splits.
"""

from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import natfit
from benchmarks.datasets.cache import cached_json
from benchmarks.datasets.split import Split
from benchmarks.datasets.tables import AMOUNTS, EXTRA_AMOUNTS, table_splits
from benchmarks.harness import duration, print_header, print_row
from benchmarks.peers.boosting import catboost
from benchmarks.suite import (
    LOSS,
    SHARE,
    cell,
    duration_cell,
    print_first_call,
    print_geometric_mean,
    suite_parser,
    timed,
)

LEVELS = np.arange(10) / 10 + 0.05
RECORDED = Path(__file__).parent / "peers" / "recorded_pinball.csv"
MISSES = "{:.1%}"


class Outcome(NamedTuple):
    share: float
    seconds: float
    catboost_seconds: float | None


def main(argv: list[str]) -> None:
    parser = suite_parser(__doc__, AMOUNTS | EXTRA_AMOUNTS)
    parser.set_defaults(only=None)
    parser.add_argument("--extra", action="store_true", help="other tables of amounts")
    options = parser.parse_args(argv)
    names = options.only or list(EXTRA_AMOUNTS if options.extra else AMOUNTS)
    print_first_call(partial(_score_natfit, table_splits("Affairs")[0]))
    print_header(
        *("Table", "Auto", "CatBoost", "÷ CatBoost", "Below 90% interval", "Above it"),
        *("Test rows", "natfit's time", "CatBoost's time"),
    )
    outcomes = [_compare(name, not options.no_peer) for name in names]
    print_geometric_mean("Pinball loss as a share of CatBoost's", (own.share for own in outcomes))
    total = sum(own.seconds for own in outcomes)
    print(f"\nnatfit's total time: {duration(total)}.")
    if peer_total := sum(own.catboost_seconds or 0 for own in outcomes):
        print(f"That is {total / peer_total:.2f} of CatBoost's {duration(peer_total)}.")


def pinball(quantiles: np.ndarray, y: np.ndarray) -> float:
    errors = y[:, None] - quantiles
    return float(np.maximum(LEVELS * errors, (LEVELS - 1) * errors).mean())


def _compare(name: str, times_catboost: bool) -> Outcome:
    splits = table_splits(name)
    own = pd.DataFrame(map(_score_natfit, splits))
    peer = pd.DataFrame(map(_score_catboost, splits)) if times_catboost else None
    loss, peer_loss = own.loss.mean(), _catboost_loss(name, peer)
    outcome = Outcome(
        loss / peer_loss, own.seconds.sum(), None if peer is None else peer.seconds.sum()
    )
    losses = cell(loss, LOSS), cell(peer_loss, LOSS), cell(outcome.share, SHARE)
    misses = cell(own.below.mean(), MISSES), cell(own.above.mean(), MISSES)
    times = duration(outcome.seconds), duration_cell(outcome.catboost_seconds)
    print_row((name, *losses, *misses, f"{len(splits[0].y_test):,}", *times))
    return outcome


def _catboost_loss(name: str, scored: Any) -> float:
    if name in AMOUNTS:
        return pd.read_csv(RECORDED, index_col="table").CatBoost[name]
    if scored is not None:
        return scored.loss.mean()
    losses = (_score_catboost(split)["loss"] for split in table_splits(name))
    return cached_json(f"quantiles/{name}", lambda: np.mean(list(losses)))


def _score_natfit(split: Split) -> dict[str, float]:
    model, seconds = timed(partial(split.fit, natfit.AutoRegressor()))
    predictive, y = model.predict_distribution(split.X_test), split.y_test
    lower, upper = predictive.interval(0.9).T
    misses = {"below": np.mean(y < lower), "above": np.mean(y > upper)}
    return {"loss": pinball(predictive.quantile(LEVELS), y), "seconds": seconds, **misses}


def _score_catboost(split: Split) -> dict[str, float]:
    levels = ",".join(f"{level:.2f}" for level in LEVELS)
    peer = catboost(split, loss_function=f"MultiQuantile:alpha={levels}")
    model, seconds = timed(partial(split.fit, peer))
    quantiles = np.sort(model.predict(split.X_test), axis=1)  # They cross, and sorting helps them.
    return {"loss": pinball(quantiles, split.y_test), "seconds": seconds}
