"""Auto on tables of real records, beside CatBoost and LightGBM: test log loss, or RMSE.

The peers' losses are recorded ones, on their defaults and from the same splits. CatBoost is timed
afresh, on all cores like natfit.
"""

from functools import partial

from benchmarks.datasets.tables import RECORDS
from benchmarks.quality import print_comparison
from benchmarks.suite import natfit_model, suite_parser

PEERS = ("CatBoost", "LightGBM")


def main(argv: list[str]) -> None:
    options = suite_parser(__doc__, RECORDS).parse_args(argv)
    auto = partial(natfit_model, "Auto")
    print_comparison(options.only, "Auto", auto, PEERS, not options.no_peer)
