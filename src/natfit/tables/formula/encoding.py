"""The encoding that a formula asks for."""

from dataclasses import replace
from typing import Any

from natfit.data.blas import serial_blas
from natfit.data.shards import Shards
from natfit.tables.encoding import FrameEncoding
from natfit.tables.formula.building import TermBuilder
from natfit.tables.formula.parsing import ModelFormula
from natfit.tables.learning import Weighted, declared_columns, gathering, learn_columns


@serial_blas()
def formula_encoding(
    formula: ModelFormula, parts: Shards[Weighted], categorical: Any, text: Any
) -> FrameEncoding:
    """`parts` hold only the columns that the formula's right side uses."""
    names = parts.first(lambda part: part[0].names)
    declared = declared_columns(_among(names, categorical), _among(names, text), names, len(names))
    columns, left_out = learn_columns(parts, names, declared)
    builder = TermBuilder({column.name: column for column in columns}, gathering(columns, parts))
    terms = tuple(builder.terms(formula.effects(names)))
    used = {column.name for term in terms for column in term.columns}
    columns = tuple(builder.columns.values())
    encoding = FrameEncoding(columns, terms, named=True, ignores_others=True)
    return replace(encoding, left_out=tuple(own for own in left_out if own[0] not in used))


def _among(names: list[str], given: Any) -> list[str]:
    keys = [given] if isinstance(given, str) else list(given or ())
    if not all(isinstance(key, str) for key in keys):
        raise ValueError("with a formula, categorical= takes names, and so does text=")
    return [key for key in keys if key in names]
