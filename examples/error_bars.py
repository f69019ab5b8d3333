"""The error bars of a linear model and of a network widen away from the data.

python examples/error_bars.py error-bars.png
"""

import sys

import matplotlib.pyplot as plt
import numpy as np

from natfit import LinearRegressor, NetRegressor

rng = np.random.default_rng(0)
CASES = {
    "LinearRegressor": (LinearRegressor(), lambda x: x / 2, 8),
    "NetRegressor": (NetRegressor(), lambda x: x / 2 + np.sin(2 * x), 120),
}

grid = np.linspace(-8, 8, 400)
figure, panels = plt.subplots(1, 2, figsize=(9, 3.8), sharey=True, layout="constrained")
for panel, (name, (model, truth, rows)) in zip(panels, CASES.items(), strict=True):
    x = rng.uniform(-2.5, 2.5, rows)
    y = truth(x) + rng.normal(0, 0.35, rows)
    mean, std = model.fit(x[:, None], y).predict(grid[:, None], return_std=True)
    print(f"{name}: a deviation of {std[200]:.2f} among the data, and {std[-1]:.2f} far away")
    lower, upper = model.predict_interval(grid[:, None], level=0.9).T
    panel.fill_between(grid, lower, upper, alpha=0.25, linewidth=0, label="90% interval")
    panel.plot(grid, mean, label="Prediction")
    panel.plot(grid, truth(grid), color="0.4", linestyle=":", label="Truth")
    panel.plot(x, y, "k.", markersize=4, label="Training rows")
    panel.set(title=f"{name}, {rows} rows", xlabel="x", xlim=(-8, 8), ylim=(-6.5, 6.5))
panels[0].set_ylabel("y")
panels[0].legend(frameon=False)
figure.savefig(sys.argv[1], dpi=110)
