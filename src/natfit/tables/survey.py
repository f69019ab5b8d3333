"""Deciding what each column of a frame is, from surveys of its partitions that add up."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Literal, TypeAlias

import numpy as np

from natfit.cells import zones
from natfit.cells.hints import Style
from natfit.cells.spelling import Spelling
from natfit.tables.columns import Column
from natfit.tables.inputs import Vector
from natfit.tables.values import Zoned, distinct, is_elapsed, kind_of, level_names, values_of

MOST_LEVELS = 10_000  # Each takes a weight in every first-layer unit.
# A partition reports only its commonest values, with room for those that are common elsewhere.
_MOST_COUNTED = 5 * MOST_LEVELS
# A level seen once is an identifier beyond so many levels or, where most rows have their own,
# beyond a few. Among fewer, it is a rare kind that is worth its weight.
_MANY_LEVELS, _FEW_LEVELS = 100, 8
_SEEN_ONCE = 1.5  # Times the lightest row's weight: between one row and two.
_SHORTEST_SENTENCE = 12  # Characters. Shorter labels are settled without importing Polars.
NEARLY_UNIQUE = 0.99  # A column with this share of distinct values can teach nothing.

# Why a column is left out.
ADDRESSES = "it holds e-mail addresses"
IDENTIFIER = "its values hardly repeat"

Declared: TypeAlias = Literal["categorical", "text"]


@dataclass
class Survey:
    """What some rows say about a column. `declared` is the parameter that named it, if any."""

    declared: Declared | None = None
    kinds: set[str] = field(default_factory=set)
    zones: set[str | None] = field(default_factory=set)
    counts: Counter[str | None] = field(default_factory=Counter)
    categories: tuple[str, ...] | None = None  # As in `Coded`.
    elapsed: bool = False

    @classmethod
    def of(cls, vector: Vector, weights: np.ndarray | None, declared: Declared | None) -> "Survey":
        values = distinct(vector) if declared else values_of(vector)
        if isinstance(values, Zoned):
            return cls(declared, {"date"}, {values.zone})
        if isinstance(values, np.ndarray):
            if np.isnan(values[:1]).all() and np.isnan(values).all():
                return cls()
            kind = "date" if values.dtype.kind == "M" else "number"
            return cls(declared, {kind}, elapsed=is_elapsed(vector, values))
        survey = cls(declared, set(map(kind_of, set(map(type, values.values)))))
        survey.elapsed = is_elapsed(vector, values)
        if "date" in survey.kinds:
            survey.zones = {zones.name_of(getattr(v, "tzinfo", None)) for v in values.values}
        if values.categories is not None:
            survey.categories = tuple(level_names(values.categories))
        totals = np.bincount(values.codes + 1, weights, len(values.values) + 1)
        gaps, totals = totals[0], totals[1:]
        if len(present := np.flatnonzero(totals)) > _MOST_COUNTED:
            # Shuffled, so that equally rare values are sampled from all over a sorted column.
            present = np.random.default_rng(0).permutation(present)
        counted = present[np.argsort(-totals[present], kind="stable")[:_MOST_COUNTED]].tolist()
        names = level_names([values.values[code] for code in counted])
        for name, total in zip([*names, None], [*totals[counted].tolist(), gaps], strict=True):
            if total:
                survey.counts[name] += total
        return survey

    def __add__(self, other: "Survey") -> "Survey":
        return Survey(
            self.declared,
            self.kinds | other.kinds,
            self.zones | other.zones,
            self.counts + other.counts,
            self.categories if self.categories == other.categories else (),
            self.elapsed or other.elapsed,
        )

    @property
    def is_typed(self) -> bool:
        """Whether the user's types, or the user, have already said what the column is."""
        return self._as_levels or self.kinds < {"number", "date"}

    @property
    def _as_levels(self) -> bool:
        return self.declared is not None or self.categories is not None

    def column(self, name: str, style: Style | None, open_ended: bool) -> tuple[Column, str | None]:
        """The column, and the reason if it is left out. `style` is needed unless it is typed."""
        known = self.zones - {None}
        zone = known.pop() if len(known) == 1 else None
        as_levels = self._as_levels
        if self.is_typed and not as_levels:
            kind = next(iter(self.kinds), "empty")
            spelling = Spelling(name, kind, zone=zone, elapsed=self.elapsed)
            return Column(name, kind, (), spelling if zone or self.elapsed else None), None
        spelling, counts = Spelling(name, "text"), self.counts
        if self.categories is None and self.kinds != {"number"} and counts.keys() - {None}:
            from natfit.tables import text

            as_levels |= self.kinds == {"text"} and text.are_whole_numbers(counts)
            spelling, counts = text.learn(name, counts, style or Style(), as_levels)
        spelling = replace(
            spelling, zone=zone or spelling.zone, elapsed=self.elapsed or spelling.elapsed
        )
        if spelling.kind != "text":
            return Column(name, spelling.kind, (), spelling), None
        if self.declared == "text" or (not self.declared and _is_free_text(counts)):
            return Column(name, "text", (), spelling, is_free_text=True), None
        levels = self._levels(counts, open_ended)
        reason = self._reason_to_leave_out(counts, levels)
        return Column(name, "text", () if reason else levels, spelling), reason

    def _levels(self, counts: Counter[str | None], open_ended: bool) -> tuple[str | None, ...]:
        categories = dict.fromkeys(self.categories or ())
        if open_ended and 0 < len(categories) < MOST_LEVELS:
            return (*categories, None)
        # As declared, or else by number or by alphabet. The first is a summary's reference.
        named = [name for name in categories if name in counts]
        if not named:
            named = sorted(name for name in counts if name is not None)
            with suppress(ValueError):
                named = sorted(named, key=float)
        names = [*named, None] if None in counts else [*named]
        rare = _SEEN_ONCE * min([1, *counts.values()])
        singles = sum(count for count in counts.values() if count <= rare)
        if len(names) <= (_FEW_LEVELS if singles > counts.total() / 2 else _MANY_LEVELS):
            return tuple(names)
        commonest = sorted(names, key=lambda name: -counts[name])[:MOST_LEVELS]
        kept = {name for name in commonest if counts[name] > rare}
        return tuple(name for name in names if name in kept)

    def _reason_to_leave_out(
        self, counts: Counter[str | None], levels: tuple[str | None, ...]
    ) -> str | None:
        kept = {level for level in levels if level is not None}
        cells = kept.union(counts) - {None}
        if not self.declared and any("@" in cell for cell in cells if cell):
            from natfit.tables import text

            if text.are_addresses(cells):
                return ADDRESSES
        if len(kept) == len(cells) or (self.declared and kept):
            return None
        repeats = sum(counts[level] - 1 for level in kept)
        if repeats > (1 - NEARLY_UNIQUE) * (counts.total() - counts[None]):
            return None
        return IDENTIFIER


def _is_free_text(counts: Counter[str | None]) -> bool:
    if not any(len(cell) > _SHORTEST_SENTENCE for cell in counts if cell):
        return False
    from natfit.tables import text

    return text.is_free_text(counts)


def settle(
    surveys: Sequence[Survey], names: Sequence[str], open_ended: bool
) -> tuple[tuple[Column, ...], tuple[tuple[str, str], ...]]:
    """The columns, and the name of each that is left out with the reason."""
    style = None
    if untyped := [survey.counts for survey in surveys if not survey.is_typed]:
        from natfit.tables import text

        style = text.shared_style(untyped)
    pairs = [s.column(name, style, open_ended) for s, name in zip(surveys, names, strict=True)]
    return tuple(column for column, _ in pairs), tuple((c.name, why) for c, why in pairs if why)
