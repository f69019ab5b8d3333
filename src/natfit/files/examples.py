"""From a training file to features, a target and a task, with a note on each decision."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from natfit.files import summaries, suspects, targets, words
from natfit.files.cells import Batch, Cells, counted, listed, quoted, row_numbers
from natfit.files.column import Column
from natfit.files.inference import as_feature, infer
from natfit.files.recipe import Recipe
from natfit.files.table import Table
from natfit.files.values import Style

_FEW_ROWS = 20_000  # Below this the work is mostly Python's, which threads do not speed up.


@dataclass(frozen=True)
class Roles:
    """Each field is the command line's option of that name."""

    target: str
    task: str | None = None
    drop: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    numeric: tuple[str, ...] = ()
    weight: str | None = None
    group: str | None = None
    time: str | None = None


@dataclass(frozen=True)
class Examples:
    features: pl.DataFrame
    target: pl.Series
    target_name: str
    task: str
    recipe: Recipe
    weights: np.ndarray | None
    groups: np.ndarray | None
    times: np.ndarray | None
    rows: np.ndarray  # each example's number in the file
    giveaways: list[str]
    columns: list[dict[str, str]]  # the "name" of each, its "use" and how it was "read"
    notes: list[str]
    sampled: bool = False  # whether `features` holds only some of the rows

    def spread_counts(self) -> "Examples":
        """The same observations, in rows that a split can part as it would repeated ones."""
        from natfit.training.counts import share_counts

        assert self.weights is not None
        rows, weights = share_counts(self.weights, len(self.weights))
        return replace(
            self,
            features=self.features if self.sampled else self.features[rows],
            rows=self.rows[rows],
            target=self.target.gather(rows),
            weights=weights,
            groups=None if self.groups is None else self.groups[rows],
            times=None if self.times is None else self.times[rows],
        )


def read_examples(table: Table, roles: Roles) -> Examples:
    if table.names_are_final:
        resolve(table, roles)  # A mistyped name should not wait for a large file to be read.
    batch = table.whole()
    return _Reading(table, batch, batch, resolve(table, roles)).examples()


def read_sampled_examples(table: Table, roles: Roles, whole: Batch, sample: Batch) -> Examples:
    """From every row of the columns that have resolved `roles`, and a `sample` of all columns."""
    examples = _Reading(table, whole, sample, roles).examples()
    if len(sample) < len(whole):
        examples.notes.append(f"The features were judged on {counted(len(sample), 'row')}.")
    return replace(examples, sampled=True)


def resolve(table: Table, roles: Roles) -> Roles:
    """The roles, with each name as the file spells it."""

    def several(names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(found for name in names for found in table.find_each(name))

    single = {
        role: table.find(name)
        for role in ("target", "weight", "group", "time")
        if (name := getattr(roles, role)) is not None
    }
    if list(single.values()).count(single["target"]) > 1:
        raise ValueError(f"the target {quoted(roles.target)} cannot have a second role")
    categorical, numeric = several(roles.categorical), several(roles.numeric)
    if both := sorted(set(categorical) & set(numeric)):
        raise ValueError(f"{listed(both)} cannot be both --categorical and --numeric")
    roles = replace(roles, drop=several(roles.drop), categorical=categorical, numeric=numeric)
    return replace(roles, **single)  # type: ignore[arg-type]


class _Reading:
    def __init__(self, table: Table, whole: Batch, batch: Batch, roles: Roles) -> None:
        self.table, self.whole, self.batch, self.roles = table, whole, batch, roles
        self.style = Style.of(
            table, (v for name, v in batch.columns.items() if name not in roles.drop)
        )
        self.kinds = dict.fromkeys(roles.categorical, "text") | dict.fromkeys(
            roles.numeric, "number"
        )
        self.notes = list(table.notes)
        self.uses: dict[str, tuple[str, str]] = dict.fromkeys(roles.drop, ("left out", "--drop"))
        self.sums = summaries.Sums()

    def examples(self) -> Examples:
        roles, hints = self.roles, self.table.hints
        if self.table.typed_by_hand:
            used = [name for name in self.batch.columns if name not in roles.drop]
            summaries.refuse_units(self.batch, used, hints)
            summaries.refuse_totals(self.batch, True, hints)
        self.uses.pop(roles.target, None)
        target, target_column = self._read(roles.target, "target")
        kept, sampled = targets.labelled(target, self.notes), self._sampled()
        features, records = self._features(kept.filter(sampled))
        if self.table.typed_by_hand:
            self.sums.refuse_total(hints)
        task, values = targets.settle_task(target.filter(kept), roles.task)
        weights, weight_column = self._weights(kept)
        return Examples(
            features=pl.DataFrame(features),
            target=values,
            target_name=roles.target,
            task=task,
            recipe=Recipe(records, target_column, weight_column, self.table.separator),
            weights=weights,
            groups=self._groups(kept),
            times=self._times(kept),
            rows=self.whole.rows.filter(kept).to_numpy(),
            giveaways=self._giveaways(features, values.filter(sampled.filter(kept)), task),
            columns=[
                {"name": name, "use": self.uses[name][0], "read": self.uses[name][1]}
                for name in self.batch.columns
                if name in self.uses
            ],
            notes=self.notes,
        )

    def _sampled(self) -> pl.Series:
        """Which of the whole table's rows the features are judged on."""
        if self.batch is self.whole:
            return pl.repeat(True, len(self.whole), eager=True)
        return self.whole.rows.is_in(self.batch.rows.implode())

    def _read(self, name: str, use: str, kind: str | None = None) -> tuple[Cells, Column]:
        return self._record(use, *self._infer(self.whole, name, kind))

    def _infer(self, batch: Batch, name: str, kind: str | None = None) -> tuple[Cells, Column]:
        cells = batch[self.table.find(name)]
        values, column = infer(cells, self.style, self.kinds.get(name, kind))
        return replace(cells, values=values), column

    def _record(self, use: str, cells: Cells, column: Column) -> tuple[Cells, Column]:
        facts = [column.describe()]
        if column.kind == "number" and self.table.typed_by_hand:
            self.sums.add(self.batch[cells.name], cells.values)
        elif column.kind == "text" and not column.flag:
            levels = cells.values.unique().drop_nulls()
            facts.append(counted(len(levels), "level"))
            if clash := words.differing_in_case(levels):
                self.notes.append(
                    f"In {quoted(cells.name)}, levels that differ only in letter case stay "
                    f"distinct: {listed(clash)}."
                )
        if gaps := cells.values.null_count():
            facts.append(counted(gaps, "gap"))
        self.uses.setdefault(cells.name, (use, ", ".join(facts)))
        return cells, column

    def _features(self, kept: pl.Series) -> tuple[dict[str, pl.Series], tuple[Column, ...]]:
        roles = self.roles
        others = {roles.target, roles.weight, roles.group, *roles.drop}
        features, records = {}, []
        names = [name for name in self.batch.columns if name not in others]
        with ThreadPoolExecutor(pl.thread_pool_size() if len(kept) > _FEW_ROWS else 1) as threads:
            inferred = list(threads.map(partial(self._infer, self.batch), names))
        for name, (cells, column) in zip(names, inferred, strict=True):
            self._record("feature", cells, column)
            used = cells.filter(kept).values
            if reason := self._reason_to_leave_out(name, cells.values, used):
                self.uses[name] = ("left out", reason)
            else:
                features[name], column = as_feature(used, column)
                records.append(column)
        if not features:
            reasons = [
                f"{quoted(n)} ({why})" for n, (use, why) in self.uses.items() if use == "left out"
            ]
            raise ValueError(
                f"no column is left to predict {quoted(roles.target)} from"
                + (f"; left out: {', '.join(reasons[:8])}" if reasons else "")
            )
        return features, tuple(records)

    def _reason_to_leave_out(self, name: str, values: pl.Series, used: pl.Series) -> str | None:
        if not used.count():
            return "empty"
        if name in self.kinds:
            return None
        if len(used) > 1 and used.eq_missing(used.head(1)).all():
            return "constant"
        if suspects.is_identifier("" if name in self.table.unnamed else name, values):
            option = "--categorical" if values.dtype == pl.String else "--numeric"
            self.notes.append(
                f"Left out {quoted(name)}, which identifies rows; {option} {quoted(name)} keeps it."
            )
            return "identifier"
        if suspects.counts_rows(values):
            self.notes.append(
                f"{quoted(name)} counts up from {values[0]:g}. If it only numbers the rows, "
                f"pass --drop {quoted(name)}."
            )
        elif suspects.is_named_id(name) and self.roles.group is None:
            self.notes.append(
                f"Rows share values of {quoted(name)}. To score the model on values that it has "
                f"not seen, pass --group {quoted(name)}."
            )
        return None

    def _giveaways(self, features: dict[str, pl.Series], target: pl.Series, task: str) -> list[str]:
        names = suspects.giveaways(features, target, task == "classify")
        self.notes += [
            f"{quoted(name)} gives the target away. If it is not known at the time of "
            f"predicting, the score is too good: pass --drop {quoted(name)}."
            for name in names
        ]
        return names

    def _weights(self, kept: pl.Series) -> tuple[np.ndarray | None, Column | None]:
        if self.roles.weight is None:
            return None, None
        cells, column = self._read(self.roles.weight, "weight", "number")
        return targets.checked_weights(cells.filter(kept)), column

    def _groups(self, kept: pl.Series) -> np.ndarray | None:
        if self.roles.group is None:
            return None
        values = self._read(self.roles.group, "group", "text")[0].filter(kept).values
        alone = -row_numbers(1, len(values))  # A row with no group is a group of its own.
        return values.rank("dense").cast(pl.Int64).fill_null(alone).to_numpy()

    def _times(self, kept: pl.Series) -> np.ndarray | None:
        if (name := self.roles.time) is None:
            return None
        cells = self._read(name, "time")[0].filter(kept)
        if cells.values.dtype == pl.String:
            raise ValueError(f"--time {quoted(name)}: that column holds text, not dates or numbers")
        if cells.values.null_count():
            row, _ = cells.first(cells.values.is_null())
            raise ValueError(f"row {row} has no {quoted(name)}; --skip-rows {row} leaves it out")
        return cells.values.to_physical().to_numpy()
