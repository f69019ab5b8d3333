"""Everything that the user can set, by the estimators' names, checked in one place."""

import dataclasses
import math
from dataclasses import dataclass
from functools import partial
from numbers import Integral, Real
from typing import Any

import numpy as np

from natfit.model.activations import ACTIVATIONS
from natfit.model.likelihoods import LOSSES, Gaussian, Likelihood, Parametric
from natfit.optimize.optimizer import OPTIMIZERS, Optimizer, choose
from natfit.tables.formula import ModelFormula, parse

_OF_THE_RUN = ("device", "n_jobs", "verbose")  # They have no bearing on the model.


@dataclass(frozen=True)
class Settings:
    family: str  # "linear", "net" or "auto"
    task: str  # "classify" or "regress"
    weight_decay: Any = "auto"
    formula: str | None = None
    optimizer: Any = "auto"
    uncertainty: Any = "auto"
    covariance: str | None = "auto"
    store_rows: bool = False
    standardize: bool = True
    fit_intercept: bool = True
    tol: float | None = None
    max_iter: int | None = None
    hidden: Any = (128, 128)
    activation: str = "silu"
    loss: Any = None
    epochs: Any = "auto"
    batch_size: Any = "auto"
    early_stopping: Any = "auto"
    warm_start: bool = False
    time_budget: float | None = None
    target_transform: str | None = "auto"
    class_weight: Any = None
    weight_kind: str = "relative"
    categorical: Any = None
    text: Any = None
    exposure: Any = None
    offset: Any = None
    cv: Any = None
    device: str = "cpu"
    n_jobs: int | None = -1
    random_state: Any = 0
    verbose: Any = False

    def __post_init__(self) -> None:
        if formula := self.parsed_formula:
            self._follow_formula(formula)
        for name, value in self._given().items():
            self._check(name, value)

    def _given(self) -> dict[str, Any]:
        """The settings that are not the very objects of their defaults."""
        own = vars(self)
        return {name: own[name] for name, usual in _DEFAULTS.items() if own[name] is not usual}

    def _check(self, name: str, value: Any) -> None:
        require = partial(_require, name, value)
        match name:
            case "weight_decay" if self.family != "linear" or not _are_precisions(value):
                require(("auto", "evidence", "relevance"), number=0)
            case "store_rows" | "standardize" | "fit_intercept" | "warm_start":
                require((True, False))
            case "uncertainty" | "early_stopping":
                require(("auto", True, False))
            case "covariance":
                require(("auto", "model", "robust", None))
            case "tol" | "time_budget":
                require((None,), number=0)
            case "max_iter":
                require((None,), count=0)
            case "activation":
                require(tuple(ACTIVATIONS))
            case "loss" if not isinstance(value, Likelihood):
                require((None, *LOSSES))
            case "epochs" | "batch_size":
                require(("auto",), count=1)
            case "target_transform":
                require(("auto", "log", None))
            case "weight_kind":
                require(("relative", "frequency"))
            case "random_state" if np.isscalar(value):
                require((None,), count=0)
            case "optimizer":
                choose(value)
            case "hidden":
                sizes = np.atleast_1d(value)
                if sizes.ndim != 1 or sizes.dtype.kind not in "iu" or not (sizes > 0).all():
                    raise ValueError(f"hidden must be layer sizes, such as (64, 64), not {value!r}")

    def _follow_formula(self, formula: ModelFormula) -> None:
        if not formula.intercept:
            object.__setattr__(self, "fit_intercept", False)
        if self.has_trials:
            if self.task != "classify":
                raise ValueError("cbind(successes, failures) is a target for LinearClassifier")
            object.__setattr__(self, "weight_kind", "frequency")

    @property
    def parsed_formula(self) -> ModelFormula | None:
        if self.formula is None:
            return None
        if not isinstance(self.formula, str):
            raise ValueError(f"formula must be text, such as 'y ~ a + b', not {self.formula!r}")
        beside = tuple(str(name) for name in (self.exposure, self.offset) if name is not None)
        return dataclasses.replace(parse(self.formula), beside=beside)

    @property
    def has_trials(self) -> bool:
        """Whether a formula makes each row's target a count of successes and one of failures."""
        return (formula := self.parsed_formula) is not None and len(formula.response) == 2

    @property
    def is_flat(self) -> bool:
        """Whether there is no weight decay."""
        return not isinstance(self.weight_decay, str) and not np.count_nonzero(self.weight_decay)

    @property
    def has_decay_by_column(self) -> bool:
        return not np.isscalar(self.weight_decay)

    @property
    def layers(self) -> tuple[int, ...]:
        return tuple(np.atleast_1d(self.hidden).tolist())

    @property
    def chooses_likelihood(self) -> bool:
        by_default = self.loss is None and self.family == "auto"
        return self.task == "regress" and (by_default or self.loss == "auto")

    @property
    def estimator(self) -> str:
        return self.family.title() + ("Classifier" if self.task == "classify" else "Regressor")

    def parameters(self) -> dict[str, Any]:
        """What a model file keeps: plain settings that were changed, and bear on the model."""
        changed = {}
        for name, given in self._given().items():
            if name not in _OF_THE_RUN and (value := _plain(given)) not in (_DEFAULTS[name], ...):
                changed[name] = value
        if self.family == "linear" and "weight_decay" not in changed:
            changed["weight_decay"] = "evidence"
        return changed

    def rng(self) -> np.random.Generator:
        seed = self.random_state
        return np.random.default_rng(seed.randint(2**31) if hasattr(seed, "randint") else seed)


_DEFAULTS = {field.name: field.default for field in dataclasses.fields(Settings)[2:]}


def _require(
    name: str,
    value: Any,
    choices: tuple[Any, ...],
    number: int | None = None,
    count: int | None = None,
) -> None:
    """Require one of `choices`, or a number or a whole number no less than the one given."""
    if (value is None or isinstance(value, str | bool | np.bool_)) and value in choices:
        return
    ranges = []
    for least, kind, word in ((number, Real, "a number"), (count, Integral, "a whole number")):
        if least is not None:
            if isinstance(value, kind) and least <= float(value) < math.inf:
                return
            ranges.append(f"{word} from {least} up")
    raise ValueError(f"{name} must be {' or '.join([*map(repr, choices), *ranges])}, not {value!r}")


def restored_parameters(parameters: dict[str, Any]) -> dict[str, Any]:
    """The inverse of `Settings.parameters`."""
    if isinstance(loss := parameters.get("loss"), dict):
        values = {name: value for name, value in loss.items() if name != "name"}
        parameters = {**parameters, "loss": type(LOSSES[loss["name"]](Gaussian()))(**values)}
    if isinstance(optimizer := parameters.get("optimizer"), dict):
        settings = {name: value for name, value in optimizer.items() if name != "name"}
        return {**parameters, "optimizer": OPTIMIZERS[optimizer["name"]](**settings)}
    return parameters


def _are_precisions(values: Any) -> bool:
    array = np.asarray(values)
    return array.ndim == 1 and array.dtype.kind in "iuf" and bool((array >= 0).all())


def _plain(value: Any) -> Any:
    """`value` in Python's own types, or an ellipsis for an object such as a splitter."""
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, Optimizer):
        name = next(name for name, kind in OPTIMIZERS.items() if isinstance(value, kind))
        return {"name": name, **vars(value)}
    if isinstance(value, Parametric):
        return _plain({"name": value.name, **value.values})
    if isinstance(value, np.generic | range):
        return value.item() if isinstance(value, np.generic) else list(value)
    if isinstance(value, dict):
        pairs = [(_plain(key), _plain(item)) for key, item in value.items()]
        return ... if any(... in pair for pair in pairs) else dict(pairs)
    if isinstance(value, list | tuple) or np.ndim(value) == 1:
        items = [_plain(item) if np.isscalar(item) else ... for item in value]
        return ... if ... in items else tuple(items) if isinstance(value, tuple) else items
    return value if isinstance(value, int | float | str) else ...
