"""`exposure=` and `offset=`: columns of X that are added to the output, and are not features."""

from dataclasses import replace
from numbers import Integral
from typing import Any, TypeGuard

import numpy as np

from natfit.data.shards import Shards
from natfit.model.likelihoods import Likelihood
from natfit.model.likelihoods.log_link import has_log_link
from natfit.model.targets import Target
from natfit.tables.encoding import Encoding, FrameEncoding
from natfit.tables.terms import Offset, Term
from natfit.training.preparing.examples import Examples
from natfit.training.settings import Settings


def with_offsets(
    encoding: Encoding, settings: Settings, target: Target, likelihood: Likelihood
) -> Encoding:
    """`encoding`, with an offset in place of the features of each column that the settings name."""
    factor = 1 / float(np.max(target.scale))
    if isinstance(encoding, FrameEncoding) and any(map(_is_offset, encoding.terms)):
        _check_model("offset", target, likelihood)  # They come from a formula.
        terms = (replace(own, factor=factor) if _is_offset(own) else own for own in encoding.terms)
        encoding = replace(encoding, terms=tuple(terms))
    for role, key in (("exposure", settings.exposure), ("offset", settings.offset)):
        if key is None:
            continue
        _check_model(role, target, likelihood)
        if not isinstance(encoding, FrameEncoding):
            if encoding.dense is not None:
                raise ValueError(f"{role}= needs an array or a frame, not a sparse matrix")
            encoding = FrameEncoding(encoding.columns, encoding.terms, named=False)
        column = encoding.columns[_position(role, key, encoding)]
        if column.kind not in ("number", "empty"):
            raise ValueError(f"the {role} {column.name!r} must hold numbers, not {column.kind}")
        if any(_is_offset(own) and column in own.columns for own in encoding.terms):
            raise ValueError(f"the {role} {column.name!r} is already an offset or an exposure")
        offset = Offset((column,), role == "exposure", factor)
        others = (term for term in encoding.terms if settings.formula or column not in term.columns)
        encoding = replace(encoding, terms=(*others, offset))
    return encoding


def auto_beside_offsets(settings: Settings, examples: Shards[Examples]) -> str:
    """What loss="auto" may mean. An exposure needs a log link, and an offset one known scale."""
    if settings.exposure is None and settings.offset is None:
        return "auto"
    if settings.exposure is None or settings.target_transform == "log":
        return "squared_error"
    pairs = examples.gather(
        lambda part: ((np.asarray(part.y) % 1 == 0).all(), np.asarray(part.y).all())
    )
    whole, positive = np.all(pairs, axis=0)
    return "negative_binomial" if whole else "gamma" if positive else "tweedie"


def _is_offset(term: Term) -> TypeGuard[Offset]:
    return isinstance(term, Offset)


def _check_model(role: str, target: Target, likelihood: Likelihood) -> None:
    if len(target.base) > 1:
        raise ValueError(
            f"{role}= needs a model with one output: one target, two classes or loss='ordinal'"
        )

    if role == "exposure" and not (has_log_link(likelihood) or target.log):
        raise ValueError(
            "exposure= needs a loss whose mean it can multiply: 'poisson', 'negative_binomial', "
            "'gamma' or 'tweedie'. offset= adds a column to any model's output"
        )


def _position(role: str, key: Any, encoding: FrameEncoding) -> int:
    names = [column.name for column in encoding.columns]
    if isinstance(key, Integral) and -len(names) <= int(key) < len(names):
        return int(key)
    if not encoding.named or key not in names:
        raise ValueError(f"{role} names {key!r}, which is not a column of X")
    return names.index(key)
