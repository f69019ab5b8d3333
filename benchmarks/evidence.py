"""Weight decay by evidence, beside LogisticRegressionCV and RidgeCV: time and test loss.

Both start from the table as published. Times are totals over a table's splits.
"""

from typing import Any, NamedTuple

from benchmarks.datasets.split import Split
from benchmarks.datasets.tables import TABLES, table_splits
from benchmarks.harness import duration, print_header, print_row
from benchmarks.peers.cross_validated import fastest_setting
from benchmarks.suite import (
    LOSS,
    NOT_MEASURED,
    SHARE,
    SPEEDUP,
    cell,
    duration_cell,
    loss_and_seconds,
    natfit_model,
    print_first_call,
    print_geometric_mean,
    ratio,
    suite_parser,
    timed_median,
)


class Outcome(NamedTuple):
    loss_share: float | None
    speedup: float | None


def main(argv: list[str]) -> None:
    options = suite_parser(__doc__, TABLES).parse_args(argv)
    first_split = table_splits(options.only[0])[0]
    print_first_call(lambda: _fit(first_split))
    print_header(
        *("Table", "Peer's setting", "Peer's loss", "natfit's loss", "natfit ÷ peer"),
        *("Peer's time", "natfit's time", "Speed-up"),
    )
    outcomes = {name: _compare(name, with_peer=not options.no_peer) for name in options.only}
    for peer, is_regression in (("LogisticRegressionCV", False), ("RidgeCV", True)):
        own = [outcomes[name] for name in outcomes if TABLES[name].is_regression == is_regression]
        print_geometric_mean(f"Loss as a share of {peer}'s", (each.loss_share for each in own))
        print_geometric_mean(f"Speed-up over {peer}", (each.speedup for each in own))


def _fit(split: Split) -> Any:
    return split.fit(natfit_model("Linear", split))


def _compare(name: str, with_peer: bool) -> Outcome:
    splits = table_splits(name)
    loss, seconds = loss_and_seconds(splits, lambda split: timed_median(lambda: _fit(split)))
    setting = peer_loss = peer_seconds = None
    if with_peer:
        setting = fastest_setting(name, splits[0])
        peer_loss, peer_seconds = loss_and_seconds(splits, setting.timed_fit)
    outcome = Outcome(ratio(loss, peer_loss), ratio(peer_seconds, seconds))
    losses = (cell(peer_loss, LOSS), cell(loss, LOSS), cell(outcome.loss_share, SHARE))
    times = (duration_cell(peer_seconds), duration(seconds), cell(outcome.speedup, SPEEDUP))
    print_row((name, setting or NOT_MEASURED, *losses, *times))
    return outcome
