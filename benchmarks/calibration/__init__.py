"""Every interval, p-value and held-out score: the stated rate beside the rate in simulations.

Each module here that has a list `CLAIMS` is a topic, and its docstring's first line is its title.
"""

import argparse
import math
from importlib import import_module
from pkgutil import iter_modules
from types import ModuleType

from benchmarks.calibration.claims import Claim
from benchmarks.harness import print_header, print_row
from benchmarks.suite import NOT_MEASURED, suite_parser


def topics() -> dict[str, ModuleType]:
    modules = {own.name: import_module(f"{__name__}.{own.name}") for own in iter_modules(__path__)}
    return {name: module for name, module in modules.items() if hasattr(module, "CLAIMS")}


def main(argv: list[str]) -> None:
    known = topics()
    parser = suite_parser(__doc__, known, has_peer=False)
    parser.add_argument("--share", type=float, default=1.0, help="of the usual number of trials")
    parser.add_argument("--design", default="", help="only the designs that contain this text")
    options = parser.parse_args(argv)
    for name in options.only:
        print(f"{str(known[name].__doc__).splitlines()[0]}\n")
        print_header("Design", "Measure", "Stated", "Observed", "Declined", "Trials")
        for claim in known[name].CLAIMS:
            if options.design in claim.design:
                _print_claim(claim, options)
        print()


def _print_claim(claim: Claim, options: argparse.Namespace) -> None:
    trials = math.ceil(claim.trials * options.share)
    observed = claim.simulate(trials)
    rate = f"{observed.rate:.1%} ± {100 * observed.std_error:.1f}"
    if observed.declined == 1:
        rate = NOT_MEASURED
    declined = f"{observed.declined:.1%}" if observed.declined else ""
    print_row(
        (claim.design, claim.measure, f"{100 * claim.stated:g}%", rate, declined, f"{trials:,}")
    )
