"""Held-out loss against time, for the three optimisers and torch's AdamW, on one network.

    python examples/loss_against_time.py loss-against-time.png

It needs torch. The handwritten digits come with scikit-learn, and are by Alpaydin and Kaynak
(UCI Machine Learning Repository). AdamW is shown at several rates, and the others are untuned.
"""

import sys
import time

import matplotlib.pyplot as plt
import torch
from matplotlib.ticker import LogLocator
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from torch.nn import Linear, Sequential, SiLU
from torch.nn.functional import cross_entropy

from natfit import NetClassifier

X, X_val, y, y_val = train_test_split(*load_digits(return_X_y=True), random_state=0)


def natfit_curve(optimizer, epochs="auto"):
    model = NetClassifier((128, 128), optimizer=optimizer, epochs=epochs)
    model.fit(X, y, X_val=X_val, y_val=y_val)
    return [(record["seconds"], record["validation"]) for record in model.history_]


def adamw_curve(rate, epochs=25):
    torch.manual_seed(0)
    # All the pixels share one scale, which suits AdamW better here than standardising each.
    inputs, held_out = (torch.tensor(rows / 8 - 1).float() for rows in (X, X_val))
    labels, answers = torch.tensor(y), torch.tensor(y_val)
    network = Sequential(Linear(64, 128), SiLU(), Linear(128, 128), SiLU(), Linear(128, 10))
    optimizer = torch.optim.AdamW(network.parameters(), rate, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, epochs)
    curve, began = [], time.perf_counter()
    for _ in range(epochs):
        for rows in torch.randperm(len(labels)).split(128):
            optimizer.zero_grad()
            cross_entropy(network(inputs[rows]), labels[rows]).backward()
            optimizer.step()
        schedule.step()
        with torch.no_grad():
            # A natfit history has the loss at the best of a few temperatures, so this does too.
            logits = network(held_out)
            loss = min(cross_entropy(share * logits, answers) for share in (1, 0.85, 0.7, 0.55))
        curve.append((time.perf_counter() - began, float(loss)))
    return curve


def draw(name, curve, **style):
    seconds, losses = zip(*curve, strict=True)
    print(f"{name}: {min(losses):.3f} at best, in {seconds[-1]:.2f} s")
    axes.loglog(seconds, losses, label=name, **style)


figure, axes = plt.subplots(figsize=(7.5, 4.4), layout="constrained")
# Each is first run for one epoch, so that the clock does not count compiling and loading.
for optimizer in ("natural_gradient", "conjugate_gradient", "momentum"):
    natfit_curve(optimizer, epochs=1)
    draw(optimizer.replace("_", " ").capitalize(), natfit_curve(optimizer), marker=".")
adamw_curve(0.001, epochs=1)
for rate, dashes in {0.003: ":", 0.01: "--", 0.03: "-"}.items():
    draw(f"AdamW at rate {rate}", adamw_curve(rate), color="0.55", linestyle=dashes)
axes.set(title="A 64-128-128-10 network on digits", xlabel="Seconds", ylabel="Held-out log loss")
for axis in (axes.xaxis, axes.yaxis):
    axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axis.set(major_formatter="{x:g}", minor_formatter="")
axes.legend(frameon=False)
figure.savefig(sys.argv[1], dpi=110)
