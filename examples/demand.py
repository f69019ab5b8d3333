"""How many umbrellas to stock: the quantiles of a shop's simulated daily demand.

python examples/demand.py demand.png
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
import polars as pl

from natfit import AutoRegressor

rng = np.random.default_rng(0)
days = pl.DataFrame({"rain_chance": rng.uniform(0, 1, 2000), "weekend": rng.random(2000) < 2 / 7})
rain_chance, weekend = days["rain_chance"].to_numpy(), days["weekend"].to_numpy()
expected = (0.3 + 9 * rain_chance**2) * (1 + 0.5 * weekend)
sold = rng.poisson(expected * rng.gamma(2, 1 / 2, len(days)))
past, later = slice(1000), slice(1000, None)

grid = pl.DataFrame({"rain_chance": np.linspace(0, 1, 300), "weekend": False})
chances, shown = grid["rain_chance"], np.flatnonzero(~weekend[later]) + later.start
figure, panels = plt.subplots(1, 2, figsize=(9, 3.8), sharey=True, layout="constrained")
for panel, loss in zip(panels, ("squared_error", "auto"), strict=True):
    model = AutoRegressor(loss=loss).fit(days[past], sold[past])
    lower, upper = model.predict_interval(days[later]).T
    print(
        f"{loss}: {np.mean(lower < 0):.1%} of the intervals start below zero, and demand is "
        f"above them on {np.mean(sold[later] > upper):.1%} of days"
    )
    weekdays = model.predict_distribution(grid)
    for level, alpha in ((0.9, 0.2), (0.5, 0.4)):
        band = weekdays.interval(level).T
        panel.fill_between(chances, *band, color="C0", alpha=alpha, lw=0, label=f"{level:.0%}")
    panel.plot(chances, weekdays.mean, label="Mean")
    panel.plot(rain_chance[shown], sold[shown], "k.", markersize=2, label="Later weekdays")
    panel.axhline(0, color="0.6", linewidth=0.5)
    panel.set(title=f'AutoRegressor(loss="{loss}")', xlabel="Chance of rain", ylim=(-5, 30))
panels[0].set_ylabel("Umbrellas sold")
panels[0].legend(frameon=False)
figure.savefig(sys.argv[1], dpi=110)
