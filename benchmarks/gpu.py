"""A GPU: the row kernels, softmax regression and a network, each against torch's own.

Matrix products have torch's default precision on both sides. Rows start in main memory.
"""

from collections.abc import Callable
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import torch

import natfit
from benchmarks.datasets.fashion_mnist import fashion_mnist
from benchmarks.datasets.split import Split
from benchmarks.datasets.synthetic import correlated_classes
from benchmarks.gpu_peers import DeviceAdamW, SoftmaxProblem, lbfgs_seconds, settled
from benchmarks.harness import duration, median_seconds, print_header, print_row
from benchmarks.linear_problem import TARGET_GAP
from benchmarks.network_peers import EPOCHS, RATES, SLACK
from benchmarks.suite import LOSS, SPEEDUP, cell, duration_cell, ratio, suite_parser, timed
from natfit.arrays import empty_on

NATFIT_EPOCHS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 40)


def main(argv: list[str]) -> None:
    cases = {"kernels": _print_kernels, "linear": _print_linear, "network": _print_network}
    parser = suite_parser(__doc__, cases, has_peer=False)
    parser.add_argument("--device", default="cuda", help="'torch' rehearses on the CPU")
    parser.add_argument("--shrink", type=int, default=1, help="divide every size by this")
    options = parser.parse_args(argv)
    try:
        place = empty_on(options.device, np.float32).device
    except ValueError as error:
        parser.error(str(error))
    print(torch.cuda.get_device_name(place) if place.type == "cuda" else "No GPU", end="\n\n")
    for case in options.only:
        cases[case](options.device, place, options.shrink)
        print()


def _median(call: Callable[[], Any]) -> float:
    settled(call)
    return median_seconds(partial(settled, call), budget=1)


def _print_kernels(device: str, place: torch.device, shrink: int) -> None:
    """Each kernel must read the logits and write as much, as a copy does."""
    logits = torch.randn(8192 // shrink, 131_072 // shrink, device=place)
    target = torch.randint(logits.shape[1], logits.shape[:1], device=place)
    copy = _median(partial(torch.empty_like(logits).copy_, logits))
    compiled_loss = torch.compile(torch.nn.functional.cross_entropy)
    leaf = logits.detach().requires_grad_()
    pairs = {
        "Softmax": (
            partial(natfit.softmax, logits),
            partial(torch.compile(lambda x: x.softmax(-1)), logits),
        ),
        "Cross entropy and gradient": (
            partial(natfit.softmax_cross_entropy, logits, target, return_grad=True),
            lambda: torch.autograd.grad(compiled_loss(leaf, target), leaf),
        ),
    }
    print(f"A copy moves {2 * logits.nbytes / copy / 1e9:,.0f} GB/s.", end="\n\n")
    shape = "{:,} × {:,}".format(*logits.shape)
    print_header(shape, "natfit", "Share of a copy's bandwidth", "torch.compile", "÷ natfit")
    for name, calls in pairs.items():
        own, peer = map(_median, calls)
        times = (duration(own), f"{copy / own:.0%}", duration(peer))
        print_row([name, *times, SPEEDUP.format(peer / own)])


def _print_linear(device: str, place: torch.device, shrink: int) -> None:
    rows, columns, classes = 1_000_000 // shrink, 768 // shrink, max(1000 // shrink, 3)
    X, y = correlated_classes(rows, columns, classes, np.float32)
    problem, model = SoftmaxProblem(X, y, place), partial(natfit.LinearClassifier, 1.0)
    model = partial(model, standardize=False, device=device)
    first = timed(partial(model(max_iter=2).fit, X, y))[1]
    best, default = timed(partial(model().fit, X, y))
    minimum = problem.objective(best.coef_.T, best.intercept_)
    # A distance of d standard errors is a gap of d²/2.
    loose, own = timed(partial(model(tol=(2 * TARGET_GAP * minimum) ** 0.5).fit, X, y))
    gap = problem.objective(loose.coef_.T, loose.intercept_) / minimum - 1
    peer, peer_gap = lbfgs_seconds(problem, minimum, patience=50 * own)
    print(f"natfit's first call, of two steps: {duration(first)}", end="\n\n")
    print_header(f"{rows:,} × {columns}, {classes:,} classes", "Time", "Gap", "L-BFGS ÷ natfit")
    print_row(["torch L-BFGS", duration(peer), f"{peer_gap:.1e}", ""])
    print_row(
        ["natfit, `tol` for the gap", duration(own), f"{gap:.1e}", SPEEDUP.format(peer / own)]
    )
    speedup = SPEEDUP.format(peer / default)
    print_row(["natfit, default `tol`", duration(default), "taken as 0", speedup])


def _print_network(device: str, place: torch.device, shrink: int) -> None:
    whole, hidden = fashion_mnist(), (1024 // shrink,) * 2
    split = Split(whole.X_train[::shrink], whole.y_train[::shrink], whole.X_test, whole.y_test)
    adamw = partial(DeviceAdamW, place, hidden)
    split.fit(adamw(RATES[0], 1))
    grid = product((3e-4, *RATES), EPOCHS)
    runs = {run: timed(partial(split.fit, adamw(*run))) for run in grid}
    losses = {run: split.test_loss(fitted) for run, (fitted, _) in runs.items()}
    target = SLACK * min(losses.values())
    run = min((run for run in runs if losses[run] <= target), key=lambda run: runs[run][1])
    print_header(f"Fashion-MNIST, {hidden}", "Epochs", "Test loss", "Time", "AdamW ÷ natfit")
    peer = runs[run][1]
    print_row([f"AdamW, rate {run[0]}", run[1], LOSS.format(losses[run]), duration(peer), ""])
    model = partial(natfit.NetClassifier, hidden, device=device)
    split.fit(model(epochs=1))
    for epochs in NATFIT_EPOCHS:
        fitted, seconds = timed(partial(split.fit, model(epochs=epochs)))
        if (loss := split.test_loss(fitted)) <= target:
            break
    own = seconds if loss <= target else None
    speedup = cell(ratio(peer, own), SPEEDUP)
    print_row(["natfit", epochs, LOSS.format(loss), duration_cell(own), speedup])
