"""Run a benchmark and print its tables as Markdown."""

import argparse
from importlib import import_module

from benchmarks.harness import describe_machine

SUITES = (
    "functions",
    "linear",
    "glms",
    "formulas",
    "networks",
    "prediction",
    "explanations",
    "methods",
    "scaling",
    "evidence",
    "quality",
    "records",
    "quantiles",
    "text",
    "uci",
    "calibration",
    "command_line",
    "cluster",
    "gpu",
)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python dev.py benchmark", description=__doc__)
    parser.add_argument("suite", choices=SUITES)
    parser.add_argument("options", nargs=argparse.REMAINDER, help="see SUITE --help")
    arguments = parser.parse_args()
    print(describe_machine(), end="\n\n", flush=True)
    import_module(f"benchmarks.{arguments.suite}").main(arguments.options)


if __name__ == "__main__":
    main()
