"""From the options that describe a model, as they were typed, to its settings."""

import csv
import re
from typing import Any

from natfit.model.likelihoods import LOSSES, Ordinal
from natfit.training import Settings

_MODELS_THAT_TAKE = {
    "optimizer": ("linear", "net"),
    "weight_decay": ("linear", "net"),
    "covariance": ("linear",),
    "formula": ("linear",),
    "hidden": ("net",),
    "time_budget": ("auto",),
    "store_rows": ("auto", "linear"),
}


def settings_from(model: str | None, **typed: Any) -> Settings:
    """`typed` goes by the names of the settings, with None for an option that was not given.

    The task is a placeholder until the target has been read.
    """
    given = {name: value for name, value in typed.items() if value is not None}
    family = model or ("linear" if "formula" in given else "net" if "hidden" in given else "auto")
    for name, models in _MODELS_THAT_TAKE.items():
        if name in given and family not in models:
            raise ValueError(f"--{name.replace('_', '-')} needs --model {' or '.join(models)}")
    for name, parse in _PARSERS.items():
        if name in given:
            given[name] = parse(given[name])
    return Settings(family, "classify", **given)


def likelihood_from(loss: str | None, order: str | None, exposure: str | None) -> Any:
    """The `loss` setting. `--order` implies "ordinal", and `--exposure` a loss with a log link."""
    loss = loss and loss.replace("-", "_")
    if loss is not None and loss not in LOSSES:
        raise ValueError(f"--loss takes one of {', '.join(sorted(LOSSES))}, not {loss!r}")
    if order is None:
        return loss or ("auto" if exposure is not None else None)
    if loss not in (None, "ordinal"):
        raise ValueError("--order needs --loss ordinal")
    classes = [name.strip() for name in next(csv.reader([order], skipinitialspace=True), [])]
    try:
        return Ordinal([float(name) for name in classes])
    except ValueError:
        return Ordinal(classes)


def task_for(loss: Any, exposure: str | None) -> str | None:
    """The task that a `loss` setting implies, if any."""
    if loss in (None, "auto"):
        return None if exposure is None else "regress"
    classifies = isinstance(loss, Ordinal) or loss in ("ordinal", "cross_entropy")
    return "classify" if classifies else "regress"


def _sizes(text: str) -> tuple[int, ...]:
    if not re.fullmatch(r"[1-9]\d*(?:[-,x ]+[1-9]\d*)*", text):
        raise ValueError(f"--hidden takes layer sizes such as 128,64, not {text!r}")
    return tuple(map(int, re.findall(r"\d+", text)))


def _weight_decay(text: str) -> float | str:
    try:
        return text if text in ("auto", "evidence", "relevance") else float(text)
    except ValueError:
        choices = "a number, 'evidence' or 'relevance'"
        raise ValueError(f"--weight-decay takes {choices}, not {text!r}") from None


_PARSERS: dict[str, Any] = {
    "hidden": _sizes,
    "weight_decay": _weight_decay,
    "optimizer": lambda name: name.replace("-", "_"),
}
