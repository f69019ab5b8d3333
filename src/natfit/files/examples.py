"""From a training file to features, a target and a task, with a note on each decision."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import polars as pl

from natfit.cells import dates, words
from natfit.cells.batch import CellBatch, Cells, row_numbers
from natfit.cells.inference import as_feature, infer
from natfit.cells.names import counted, listed, quoted
from natfit.cells.spelling import Spelling
from natfit.files import outcome, summaries, suspects
from natfit.files.recipe import FileRecipe
from natfit.files.table import TableFile
from natfit.kernels.threads import map_threads
from natfit.tables import survey
from natfit.tables.formula import ModelFormula

_FEW_ROWS = 20_000  # Below this the work is mostly Python's, which threads do not speed up.


@dataclass(frozen=True)
class Roles:
    """Each field is the command line's option of that name."""

    target: str
    task: str | None = None
    drop: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    numeric: tuple[str, ...] = ()
    weight: str | None = None
    group: str | None = None
    time: str | None = None
    exposure: str | None = None
    offset: str | None = None
    formula: ModelFormula | None = None


@dataclass(frozen=True)
class FileExamples:
    features: pl.DataFrame  # of a sample only, if the table is not held in memory
    target: pl.Series
    target_name: str
    task: str
    recipe: FileRecipe
    weights: np.ndarray | None
    groups: np.ndarray | None
    times: np.ndarray | None
    left_out: dict[str, np.ndarray]  # codes for the identifiers and the dropped columns
    rows: np.ndarray  # each example's number in the file
    giveaways: list[str]
    text: list[str]  # the features that are free text
    columns: list[dict[str, str]]  # the "name" of each, its "use" and how it was "read"
    notes: list[str]
    unused: dict[str, str | None]  # the columns with no use, and why if natfit left them out
    offsets: dict[str, str]  # the names of any "exposure" and "offset" among the features


def read_examples(table: TableFile, roles: Roles) -> FileExamples:
    if table.names_are_final:
        resolve(table, roles)  # A mistyped name should not wait for a large file to be read.
    whole = table.whole()
    (whole,) = data_rows(table, roles, iter([whole]))
    return _Reading(table, whole, whole, resolve(table, roles)).examples()


def data_rows(table: TableFile, roles: Roles, batches: Iterator[CellBatch]) -> Iterator[CellBatch]:
    """The table's `batches`, unless a row of units or totals is among them."""
    if not table.typed_by_hand:
        return batches
    dropped = set(resolve(table, roles).drop)
    return summaries.checked(batches, [n for n in table.names if n not in dropped], table.hints)


def read_sampled_examples(
    table: TableFile, roles: Roles, whole: CellBatch, sample: CellBatch
) -> FileExamples:
    """From every row of the columns that have resolved `roles`, and a `sample` of all columns."""
    examples = _Reading(table, whole, sample, roles).examples()
    if len(sample) < len(whole):
        examples.notes.append(f"The features were judged on {counted(len(sample), 'row')}.")
    return examples


def resolve(table: TableFile, roles: Roles) -> Roles:
    """The roles, with each name as the file spells it."""

    def several(names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(found for name in names for found in table.find_each(name))

    single = {
        role: table.find(name)
        for role in ("target", "weight", "group", "time", "exposure", "offset")
        if (name := getattr(roles, role)) is not None
    }
    if list(single.values()).count(single["target"]) > 1:
        raise ValueError(f"the target {quoted(roles.target)} cannot have a second role")
    kinds = {kind: several(getattr(roles, kind)) for kind in ("categorical", "text", "numeric")}
    if taken := sorted(set(kinds["text"]) & set(single.values())):
        raise ValueError(f"--text is for features, and {listed(taken)} has another role")
    kinds["numeric"] += tuple(single[role] for role in ("exposure", "offset") if role in single)
    for one, other in combinations(kinds, 2):
        if both := sorted(set(kinds[one]) & set(kinds[other])):
            raise ValueError(f"{listed(both)} cannot be both --{one} and --{other}")
    return replace(roles, drop=several(roles.drop), **kinds, **single)  # type: ignore[arg-type]


def _beside_formula(table: TableFile, roles: Roles) -> list[str]:
    """The columns that a formula leaves out, and that have no other role."""
    if (formula := roles.formula) is None:
        return []
    named = [*formula.response_names, *formula.names([])]
    for name in named:
        if (found := table.find(name)) != name:
            raise ValueError(f"the formula must spell {quoted(name)} as the file does: `{found}`")
        if name in roles.drop:
            raise ValueError(f"{quoted(name)} is in the formula, so it cannot be dropped")
    used = {*named, *formula.names(table.names), roles.target, roles.exposure, roles.offset}
    return [name for name in table.names if name not in used]


class _Reading:
    """Columns with a role come from `whole`, and features from `sample`, which may be the same."""

    def __init__(self, table: TableFile, whole: CellBatch, sample: CellBatch, roles: Roles) -> None:
        self.table, self.whole, self.sample, self.roles = table, whole, sample, roles
        self.style = table.style(v for name, v in sample.columns.items() if name not in roles.drop)
        self.kinds = dict.fromkeys(roles.categorical + roles.text, "text")
        self.kinds.update(dict.fromkeys(roles.numeric, "number"))
        self.notes = list(table.notes)
        self.uses: dict[str, tuple[str, str]] = dict.fromkeys(roles.drop, ("left out", "--drop"))
        self.uses.pop(roles.target, None)
        self.named = roles.formula.names([]) if roles.formula else []
        self.unnamed = _beside_formula(table, roles)
        for name in set(self.unnamed) - {roles.weight, roles.group, roles.time}:
            self.uses[name] = ("left out", "not in the formula")
        self.reasons: dict[str, str] = {}
        self.text: list[str] = []
        named = {"exposure": roles.exposure, "offset": roles.offset}
        self.offsets = {role: name for role, name in named.items() if name is not None}
        self.sums = summaries.Sums()

    def examples(self) -> FileExamples:
        roles = self.roles
        target, target_column = self._infer(self.whole, roles.target)
        if target_column.kind == "date" and dates.are_clock_times(target.values):
            target, target_column = self._infer(self.whole, roles.target, "number")
        self._record("target", target, target_column, _levels(target.values))
        kept, sampled = outcome.labelled(target, self.notes), self._sampled()
        features, records = self._features(kept.filter(sampled))
        self.sums.refuse_total(self.table.hints)
        task, values = outcome.settle_task(target.filter(kept), roles.task)
        weights, weight_column = self._weights(kept)
        return FileExamples(
            features=pl.DataFrame(features),
            target=values,
            target_name=roles.target,
            task=task,
            recipe=FileRecipe(records, target_column, weight_column, self.table.separator),
            weights=weights,
            groups=self._groups(kept),
            times=self._times(kept),
            left_out=self._left_out(kept),
            rows=self.whole.rows.filter(kept).to_numpy(),
            giveaways=self._giveaways(features, values.filter(sampled.filter(kept)), task),
            text=self.text,
            columns=[
                {"name": name, "use": self.uses[name][0], "read": self.uses[name][1]}
                for name in self.sample.columns
                if name in self.uses
            ],
            notes=self.notes,
            offsets=self.offsets,
            unused={
                n: self.reasons.get(n) for n, (use, _) in self.uses.items() if use == "left out"
            },
        )

    def _sampled(self) -> pl.Series:
        """Which of the whole table's rows the features are judged on."""
        if self.sample is self.whole:
            return pl.repeat(True, len(self.whole), eager=True)
        return self.whole.rows.is_in(self.sample.rows.implode())

    def _infer(
        self, batch: CellBatch, name: str, kind: str | None = None
    ) -> tuple[Cells, Spelling]:
        cells = batch[self.table.find(name)]
        values, column = infer(cells, self.style, self.kinds.get(name, kind))
        if column.kind == "number" and self.table.typed_by_hand:
            self.sums.add(cells, values)
        return replace(cells, values=values), column

    def _read(
        self, name: str, use: str, kept: pl.Series, kind: str | None
    ) -> tuple[Cells, Spelling]:
        cells, column = self._infer(self.whole, name, kind)
        cells = cells.filter(kept)
        self._record(use, cells, column, _levels(cells.values))
        return cells, column

    def _record(self, use: str, cells: Cells, column: Spelling, levels: pl.Series) -> None:
        facts = [column.describe()]
        if cells.name in self.text:
            facts = ["free text"]
        elif column.kind == "text" and not column.flag:
            facts.append(counted(len(levels), "level"))
            if clash := words.differing_in_case(levels):
                self.notes.append(
                    f"In {quoted(cells.name)}, levels that differ only in letter case stay "
                    f"distinct: {listed(clash)}."
                )
        if gaps := cells.values.null_count():
            facts.append(counted(gaps, "gap"))
        self.uses.setdefault(cells.name, (use, ", ".join(facts)))

    def _features(self, kept: pl.Series) -> tuple[dict[str, pl.Series], tuple[Spelling, ...]]:
        roles = self.roles
        others = {roles.target, roles.weight, roles.group, *roles.drop, *self.unnamed}
        others -= set(self.named)
        features, records = {}, []
        names = [name for name in self.sample.columns if name not in others]

        def read(name: str) -> tuple[Cells, Spelling, Cells, pl.Series]:
            cells, column = self._infer(self.sample, name)
            return cells, column, (used := cells.filter(kept)), _levels(used.values)

        inferred = map_threads(read, names) if len(kept) > _FEW_ROWS else map(read, names)
        for name, (cells, column, used, levels) in zip(names, inferred, strict=True):
            if self._is_free_text(used, levels, column):
                self.text.append(name)
            elif reason := self._reason_to_leave_out(cells, used.values, levels):
                self.uses[name] = ("left out", reason)
                continue
            use = next((role for role, own in self.offsets.items() if own == name), "feature")
            self._record(use, used, column, levels)
            if name not in {*self.kinds, *self.named} and suspects.counts_rows(cells.values):
                self.notes.append(
                    f"{quoted(name)} counts up from {cells.values[0]:g}. If it only numbers the "
                    f"rows, pass --drop {quoted(name)}."
                )
            features[name], column = as_feature(used.values, column)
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

    def _is_free_text(self, cells: Cells, levels: pl.Series, column: Spelling) -> bool:
        if column.kind != "text" or column.flag or cells.name in self.kinds:
            return cells.name in self.roles.text and not column.flag
        return words.is_free_text(levels, cells.values.count())

    def _reason_to_leave_out(self, cells: Cells, used: pl.Series, levels: pl.Series) -> str | None:
        name, values = cells.name, cells.values
        is_whole = len(self.sample) == len(self.whole)  # A sample may miss a rare value.
        if not used.count() and (is_whole or name not in self.kinds):
            return "empty" if is_whole else "empty in the sample"
        if name in self.kinds or name in self.named:
            return None
        if is_whole and len(used) > 1 and used.eq_missing(used.head(1)).all():
            return "constant"
        if words.are_addresses(levels):
            self.notes.append(
                f"Left out {quoted(name)}, which holds e-mail addresses; --categorical "
                f"{quoted(name)} keeps them, and saves them in the model."
            )
            self.reasons[name] = survey.ADDRESSES
            return "identifier"
        if suspects.is_identifier("" if name in self.table.unnamed else name, values):
            remedy = f"--numeric {quoted(name)} keeps it"
            if values.dtype == pl.String:
                remedy = f"--categorical {quoted(name)} keeps it, and --text reads its words"
            self.notes.append(f"Left out {quoted(name)}, which identifies rows; {remedy}.")
            self.reasons[name] = survey.IDENTIFIER
            return "identifier"
        return None

    def _left_out(self, kept: pl.Series) -> dict[str, np.ndarray]:
        """A column that is no feature can still show which rows are of one person."""
        if self.sample is not self.whole:
            return {}
        reasons = {("left out", "identifier"), ("left out", "--drop")}
        names = [name for name in self.whole.columns if self.uses.get(name) in reasons]
        return {name: suspects.as_codes(self.whole[name].values.filter(kept)) for name in names}

    def _giveaways(self, features: dict[str, pl.Series], target: pl.Series, task: str) -> list[str]:
        features = {
            name: own for name, own in features.items() if name not in self.offsets.values()
        }
        names = suspects.giveaways(features, target, task == "classify")
        self.notes += [
            f"{quoted(name)} gives the target away. If it is not known at the time of "
            f"predicting, the score is too good: pass --drop {quoted(name)}."
            for name in names
        ]
        return names

    def _weights(self, kept: pl.Series) -> tuple[np.ndarray | None, Spelling | None]:
        if self.roles.weight is None:
            return None, None
        cells, column = self._read(self.roles.weight, "weight", kept, "number")
        return outcome.checked_weights(cells), column

    def _groups(self, kept: pl.Series) -> np.ndarray | None:
        if self.roles.group is None:
            return None
        values = self._read(self.roles.group, "group", kept, "text")[0].values
        alone = -row_numbers(1, len(values))  # A row with no group is a group of its own.
        return values.rank("dense").cast(pl.Int64).fill_null(alone).to_numpy()

    def _times(self, kept: pl.Series) -> np.ndarray | None:
        if (name := self.roles.time) is None:
            return None
        cells, _ = self._read(name, "time", kept, None)
        if cells.values.dtype == pl.String:
            raise ValueError(f"--time {quoted(name)}: that column holds text, not dates or numbers")
        if cells.values.null_count():
            row, _ = cells.first(cells.values.is_null())
            raise ValueError(f"row {row} has no {quoted(name)}; --skip-rows {row} leaves it out")
        return cells.values.to_physical().to_numpy()


def _levels(values: pl.Series) -> pl.Series:
    """The distinct cells of a column of text. Any other has none."""
    return values.unique().drop_nulls() if values.dtype == pl.String else pl.Series(dtype=pl.String)
