"""Squared error stalls on a confident mistake, where cross entropy recovers.

python examples/confident_mistake.py confident-mistake.png
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
from scipy.special import expit

from natfit import Momentum, binary_cross_entropy, minimize, squared_error

TARGET, START, STEPS = np.ones(1), -6.0, 600


def cross_entropy(logit):
    return binary_cross_entropy(logit, TARGET, return_grad=True)


def squared(logit):
    z = expit(logit)
    loss, gradient = squared_error(z, TARGET, return_grad=True)
    return loss, gradient * z * (1 - z)  # The sigmoid's slope, which vanishes at both ends.


figure, (slopes, recovery) = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
logits, plain_descent = np.linspace(-8, 8, 161), Momentum(learning_rate=1, momentum=0)
for name, loss in {"Cross entropy": cross_entropy, "Squared error": squared}.items():
    path = []
    minimize(loss, [START], plain_descent, max_iter=STEPS, tol=0, callback=path.append)
    chances = expit(np.ravel(path))
    print(f"{name}: {np.argmax(chances > 0.5)} steps to the right answer")
    slopes.plot(logits, [-loss(np.array([logit]))[1][0] for logit in logits])
    recovery.plot(chances, label=name)
slopes.axvline(START, color="0.6", linestyle=":")
slopes.text(START + 0.2, 0.5, "start", color="0.4")
slopes.set(title="The push toward the right class", xlabel="Its logit", ylabel="−gradient")
recovery.set(title="Descent at the same rate", xlabel="Step", ylabel="P(right class)")
recovery.legend(frameon=False, loc=(0.15, 0.42))
figure.savefig(sys.argv[1], dpi=110)
