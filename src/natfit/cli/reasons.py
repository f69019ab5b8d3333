"""`natfit predict --explain`: each row's leading columns, and what each contributes."""

from dataclasses import replace

import numpy as np
import polars as pl

from natfit.explanation import Explanation, explain
from natfit.explanation.explaining import NoBackground, has_background, output_count
from natfit.predictor import Predictor
from natfit.predictor.tally import Tally

_MOST_CONTRIBUTIONS = 2**22  # Held at once, which is 32 MB.


def check_explainable(predictor: Predictor, count: int) -> None:
    if count < 0:
        raise ValueError(f"--explain takes a number of columns, such as 3, not {count}")
    if count and not has_background(predictor):
        raise NoBackground("For --explain, fit the model again")


def reasons(
    predictor: Predictor,
    features: pl.DataFrame,
    count: int,
    device: str,
    predicted: np.ndarray | None,
) -> dict[str, pl.Series]:
    """`predicted` is each row's class, by its index, which a classifier's contributions are for."""
    if not count:
        return {}
    step = _MOST_CONTRIBUTIONS // (max(features.width, 1) * output_count(predictor)) + 1
    parts = []
    for start in range(0, features.height or 1, step):
        # The prediction has counted the unfamiliar rows already.
        explanation = explain(predictor, features.slice(start, step), None, device, Tally())
        own = None if predicted is None else predicted[start : start + step]
        parts.append(_leading(_for_prediction(explanation, own), features.columns, count))
    return pl.concat(parts).to_dict()


def _for_prediction(explanation: Explanation, predicted: np.ndarray | None) -> np.ndarray:
    classes = explanation.classes
    if classes is None or predicted is None:
        return explanation.contributions
    contributions = np.empty(explanation.contributions.shape[:2])
    for index in np.unique(predicted):
        rows = predicted == index
        own = replace(explanation, contributions=explanation.contributions[rows])
        contributions[rows] = own.of(classes.tolist()[index]).contributions
    return contributions


def _leading(contributions: np.ndarray, names: list[str], count: int) -> pl.DataFrame:
    order, columns = np.argsort(-abs(contributions), axis=1, kind="stable")[:, :count], {}
    for rank, places in enumerate(order.T, 1):
        columns[f"column_{rank}"] = pl.Series(names).gather(places)
        columns[f"contribution_{rank}"] = pl.Series(contributions[np.arange(len(order)), places])
    return pl.DataFrame(columns)
