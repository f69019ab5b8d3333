"""`--formula`: the roles that it gives columns, and the target that its left side makes."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from natfit.files import FileExamples, Roles
from natfit.tables.expressions import spelled
from natfit.tables.formula import ModelFormula, parse
from natfit.tables.formula.response import response_values


class TargetRows(NamedTuple):
    """Successes and failures become a row each. `rows` says which row each came from."""

    rows: np.ndarray
    target: pl.Series
    counts: np.ndarray | None


def roles_under(text: str | None, target: str | None, /, **roles: Any) -> Roles:
    formula = None if text is None else parse(text)
    names = formula.response_names if formula else []
    if bool(names) == (target is not None):
        raise ValueError("name the column to predict once: with --target, or left of a formula's ~")
    if derived(text):
        # Its columns are read as numbers, and the first stands in for the target until then.
        roles |= {"task": "regress", "numeric": (*roles["numeric"], *names)}
    return Roles(target or names[0], formula=formula, **roles)


def derived(text: str | None) -> ModelFormula | None:
    """The formula, if its left side is more than a column's name."""
    if not text:
        return None
    formula = parse(text)
    return None if [own[0] for own in formula.response] in ([], ["column"]) else formula


def right_side(text: str) -> str:
    return re.sub(r"^(?:`[^`]*`|[^`~])*~", "", text)


def outcomes(formula: ModelFormula, columns: Mapping[str, pl.Series]) -> TargetRows:
    """Rows with a gap in any of the left side's columns are left out."""
    numbers = {name: columns[name].cast(pl.Float64).to_numpy() for name in formula.response_names}
    values = response_values(formula, numbers)
    known = ~np.isnan(values).any(axis=1)
    if values.shape[1] == 1:
        return TargetRows(np.flatnonzero(known), pl.Series(values[known, 0]), None)
    rows, failed = np.nonzero((values > 0) & known[:, None])
    return TargetRows(rows, pl.Series(1 - failed), values[rows, failed])


def with_left_side(
    examples: FileExamples, formula: ModelFormula, is_in_memory: bool
) -> FileExamples:
    first, *others = formula.response_names
    if others and not is_in_memory:
        raise ValueError("a left side of several columns needs a table that fits in memory")
    columns = {first: examples.target} | {name: examples.features[name] for name in others}
    rows, target, counts = outcomes(formula, columns)
    weights, groups, times = (
        None if own is None else own[rows]
        for own in (examples.weights, examples.groups, examples.times)
    )
    if counts is not None:
        weights = counts if weights is None else counts * weights
    recipe = examples.recipe
    return replace(
        examples,
        features=examples.features.drop(others)[rows] if is_in_memory else examples.features,
        target=target,
        target_name=spelled(formula.response[0]),
        task="regress" if counts is None else "classify",
        recipe=replace(recipe, features=tuple(c for c in recipe.features if c.name not in others)),
        weights=weights,
        groups=groups,
        times=times,
        left_out={name: codes[rows] for name, codes in examples.left_out.items()},
        rows=examples.rows[rows],
        columns=[
            own | {"use": "target"} if own["name"] in others else own for own in examples.columns
        ],
    )
