"""A second score is given where the first rests on knowing a person or a period, and only there."""

from collections.abc import Callable
from functools import partial

import numpy as np
import polars as pl
from scipy.special import expit

import natfit
from benchmarks.calibration.claims import Claim

Design = Callable[[np.random.Generator], tuple[pl.DataFrame, np.ndarray]]

_ROWS = 750


def _ordinary_columns(rng: np.random.Generator) -> pl.DataFrame:
    """Beside a measurement, three columns whose levels repeat."""
    return pl.DataFrame(
        {
            "x": rng.normal(size=_ROWS),
            "age": rng.integers(18, 80, _ROWS),
            "town": rng.integers(40, size=_ROWS).astype(str),
            "day": np.datetime64("2020-01-01") + rng.integers(1000, size=_ROWS),
        }
    )


def ordinary(rng: np.random.Generator) -> tuple[pl.DataFrame, np.ndarray]:
    X = _ordinary_columns(rng)
    return X, (X["x"] + X["age"] / 10).to_numpy() + rng.normal(size=_ROWS)


def ordinary_classes(rng: np.random.Generator) -> tuple[pl.DataFrame, np.ndarray]:
    X = _ordinary_columns(rng)
    return X, rng.random(_ROWS) < expit((X["x"] + X["age"] / 10 - 5).to_numpy())


def labelled_people(count: int, rng: np.random.Generator) -> tuple[pl.DataFrame, np.ndarray]:
    """Each person has a label at random."""
    person = rng.permutation(_ROWS) % count
    X = _ordinary_columns(rng).with_columns(who=person.astype(str))
    return X, (rng.random(count) < 0.5)[person]


def measured_people(rng: np.random.Generator) -> tuple[pl.DataFrame, np.ndarray]:
    """Each has a level of their own. Their code is a number, and their traits give them away."""
    person = rng.permutation(_ROWS) % 50
    traits = pl.DataFrame(rng.normal(size=(50, 30))[person] + rng.normal(0, 0.05, (_ROWS, 30)))
    X = _ordinary_columns(rng).with_columns(*traits, who=person + 1000)
    return X, X["x"].to_numpy() + rng.normal(size=50)[person] + rng.normal(0, 0.3, _ROWS)


def turning_trend(rng: np.random.Generator) -> tuple[pl.DataFrame, np.ndarray]:
    X = _ordinary_columns(rng)
    days = (X["day"] - X["day"].min()).dt.total_days().to_numpy()
    return X, X["x"].to_numpy() - abs(days - 800) / 100 + rng.normal(0, 0.3, _ROWS)


def second_columns(family: str, design: Design, rng: np.random.Generator) -> list[str]:
    X, y = design(rng)
    model = getattr(natfit, family + ("Classifier" if y.dtype == bool else "Regressor"))()
    return [own.column for own in model.fit_and_assess(X, y).second_scores]


def _is_scored(family: str, design: Design, column: str | None, rng: np.random.Generator) -> bool:
    columns = second_columns(family, design, rng)
    return column in columns if column else bool(columns)


_DESIGNS: dict[str, tuple[Design, str | None]] = {
    "an ordinary table": (ordinary, None),
    "an ordinary table of classes": (ordinary_classes, None),
    "a label for each of 150 people": (partial(labelled_people, 150), "who"),
    "a label for each of 25 people": (partial(labelled_people, 25), "who"),
    "people known by their traits": (measured_people, "who"),
    "a trend that turns": (turning_trend, "day"),
}
CLAIMS = [
    Claim(
        f"{family}, {name}",
        "Has a second score",
        float(column is not None),
        (0.85, 1) if column else (0, 0.05),
        partial(_is_scored, family, design, column),
        trials,
    )
    for family, trials in (("Linear", 20), ("Auto", 4))
    for name, (design, column) in _DESIGNS.items()
]
