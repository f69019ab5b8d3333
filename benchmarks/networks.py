"""Networks: the time to match a tuned AdamW's test loss, and scikit-learn's MLP's.

The loss is the log loss, or the RMSE on diamonds. Every library gets the same float32 arrays.
"""

from bisect import bisect_left
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from benchmarks.datasets.fashion_mnist import fashion_mnist
from benchmarks.datasets.tables import SMALL_TABLES, table_splits
from benchmarks.harness import duration, print_header, print_row
from benchmarks.network_peers import PEERS, NetworkCase, PeerRun
from benchmarks.suite import (
    LOSS,
    OPTIMIZERS,
    SHARE,
    SPEEDUP,
    cell,
    duration_cell,
    natfit_model,
    print_first_call,
    print_geometric_mean,
    ratio,
    suite_parser,
    timed_median,
)

CASES = ("letter", "satimage", "fashion", "diamonds")
HIDDEN, FASHION_HIDDEN = (128, 128), (256, 128)


def main(argv: list[str]) -> None:
    parser = suite_parser(__doc__, (*CASES, *SMALL_TABLES))
    parser.set_defaults(only=None)
    parser.add_argument("--small", action="store_true", help="ten everyday tables")
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=list(PEERS))
    parser.add_argument("--max-epochs", type=int, default=64, help="where natfit gives up")
    parser.add_argument("--optimizers", action="store_true", help="each named optimiser, untuned")
    options = parser.parse_args(argv)
    print_first_call(partial(_fit, load_case("satimage"), epochs=1))
    cases = map(load_case, options.only or (SMALL_TABLES if options.small else CASES))
    if options.optimizers:
        print_header("Case", "Optimiser", "Time", "Test loss", "÷ auto's")
        for case in cases:
            _print_optimizers(case)
        return
    print_header(
        *("Case", "Peer", "Setting", "Loss to reach", "Peer's loss", "Peer's time"),
        *("natfit's epochs", "natfit's loss", "natfit's time", "Peer ÷ natfit"),
    )
    speedups: dict[str, list[float | None]] = {peer: [] for peer in options.peers}
    for case in cases:
        contest = _Contest(case, options.max_epochs, times_peer=not options.no_peer)
        for peer in options.peers:
            speedups[peer].append(contest.against(peer, PEERS[peer](case)))
    for peer, values in speedups.items():
        print_geometric_mean(f"Speed-up over {peer}", values)


def load_case(name: str) -> NetworkCase:
    if name == "fashion":
        return NetworkCase(name, fashion_mnist(), FASHION_HIDDEN)
    return NetworkCase(name, table_splits(name)[0].encoded(np.float32), HIDDEN)


def _fit(case: NetworkCase, **parameters: Any) -> Any:
    return case.split.fit(natfit_model("Net", case.split, hidden=case.hidden, **parameters))


class _Contest:
    """natfit on one case. Its losses are remembered from one peer to the next."""

    def __init__(self, case: NetworkCase, max_epochs: int, times_peer: bool) -> None:
        self.case, self.max_epochs, self.times_peer = case, max_epochs, times_peer
        self.loss_after = cache(lambda epochs: case.split.test_loss(_fit(case, epochs=epochs)))

    def against(self, peer: str, run: PeerRun) -> float | None:
        """Print the comparison, and return natfit's speed-up."""
        peer_loss = peer_seconds = seconds = None
        if self.times_peer:
            peer_loss, peer_seconds = run.loss_and_seconds(self.case.split)
        epochs = _fewest(lambda count: self.loss_after(count) <= run.target_loss, self.max_epochs)
        if epochs is not None:
            _, seconds = timed_median(partial(_fit, self.case, epochs=epochs))
        speedup = ratio(peer_seconds, seconds)
        peer_cells = (
            cell(run.target_loss, LOSS),
            cell(peer_loss, LOSS),
            duration_cell(peer_seconds),
        )
        natfit_cells = (
            epochs or f"over {self.max_epochs}",
            cell(self.loss_after(epochs or self.max_epochs), LOSS),
            duration_cell(seconds),
            cell(speedup, SPEEDUP),
        )
        print_row((self.case.name, peer, run.setting, *peer_cells, *natfit_cells))
        return speedup


def _fewest(is_enough: Callable[[int], bool], most: int) -> int | None:
    """Double the count until it is enough, then bisect."""
    low, high = 0, 1
    while not is_enough(high):
        if high == most:
            return None
        low, high = high, min(2 * high, most)
    return bisect_left(range(high), True, lo=low + 1, key=is_enough)


def _print_optimizers(case: NetworkCase) -> None:
    losses = {}
    for optimizer in OPTIMIZERS:
        model, seconds = timed_median(partial(_fit, case, optimizer=optimizer))
        loss = losses[optimizer] = case.split.test_loss(model)
        cells = (duration(seconds), cell(loss, LOSS), cell(loss / losses["auto"], SHARE))
        print_row((case.name, optimizer, *cells))
