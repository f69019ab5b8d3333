"""The optimisers' paths down a narrow valley, with momentum damping the zigzag.

python examples/valley.py valley.png
"""

import sys

import matplotlib.pyplot as plt
import numpy as np

from natfit import ConjugateGradient, Momentum, NaturalGradient, minimize

STEEPNESS, BEND, START = 40.0, 0.08, [-3.0, 1.3]


def residuals(x):
    """Half their sum of squares is a valley along the parabola x₁ = BEND · x₀²."""
    return np.array([x[0], STEEPNESS**0.5 * (x[1] - BEND * x[0] ** 2)])


def jacobian(x):
    return np.array([[1, 0], STEEPNESS**0.5 * np.array([-2 * BEND * x[0], 1])])


def valley(x):
    return residuals(x) @ residuals(x) / 2, residuals(x) @ jacobian(x)


def fisher_product(x, v):
    return jacobian(x).T @ jacobian(x) @ v


RULES = {
    "Gradient descent": (Momentum(learning_rate=0.042, momentum=0), None),
    "Momentum 0.7, at four times the rate": (Momentum(learning_rate=0.168, momentum=0.7), None),
    "Conjugate gradient": (ConjugateGradient(), None),
    "Natural gradient": (NaturalGradient(), fisher_product),
}

grid = np.meshgrid(np.linspace(-3.8, 0.8, 200), np.linspace(-1, 1.6, 200))
heights = np.sum(residuals(grid) ** 2, axis=0) / 2
figure, panels = plt.subplots(2, 2, figsize=(9, 5.6), layout="constrained")
for panel, (name, (rule, hessp)) in zip(panels.flat, RULES.items(), strict=True):
    path = []
    result = minimize(valley, START, rule, hessp, tol=1e-3, callback=path.append)
    print(f"{name}: {result.nit} steps")
    panel.contour(*grid, heights, np.geomspace(0.05, 60, 10), colors="0.82", linewidths=0.8)
    panel.plot(*np.transpose(path), "o-", markersize=3, linewidth=1)
    panel.plot(0, 0, "k*", markersize=10)
    panel.set(title=f"{name}: {result.nit} steps", xticks=[], yticks=[])
figure.savefig(sys.argv[1], dpi=110)
