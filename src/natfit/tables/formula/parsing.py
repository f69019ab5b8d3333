"""From a formula's text to the effects that it asks for, whatever the data.

Lark parses it. The parsers of formulaic and formulae would bring pandas with them.
"""

from dataclasses import dataclass, replace
from functools import cache, lru_cache
from typing import Any, TypeAlias

from natfit.tables.expressions import Expression, names_in

_GRAMMAR = r"""
    start: [sum] "~" sum | sum
    !?bar: sum | sum ("|" | "||") sum -> binary
    !?sum: product | sum ("+" | "-") product -> binary
    !?product: pair | product ("*" | "/") pair -> binary
    !?pair: signed | pair ":" signed -> binary
    ?signed: power | "-" signed -> negative
    !?power: atom | atom ("^" | "**") signed -> binary
    ?atom: NUMBER -> number | NAME -> column | QUOTED -> quoted | "." -> dot
         | "(" bar ")" -> bracket | NAME "(" argument ("," argument)* ")" -> call
    ?argument: sum | NAME "=" sum -> keyword
    NUMBER: /\d+(\.\d*)?([eE][-+]?\d+)?/
    NAME: /[^\W\d][\w.]*/
    QUOTED: /`[^`]+`/
    %ignore /\s+/
"""
_FUNCTIONS = "C, I, log, sqrt, poly, offset and s, and cbind on the left"
_LONGEST = 10_000  # Characters. With the next, it bounds the time and the depth of any parse.
_MOST_EFFECTS = 1000
_MOST_DEGREE, _MOST_BASIS = 10, 100


@dataclass(frozen=True)
class Variable:
    """One factor of an interaction. `degree` is a polynomial's, and 0 for none."""

    expression: Expression
    as_levels: bool = False
    degree: int = 0


Interaction: TypeAlias = tuple[Variable, ...]  # The empty one is the intercept.


@dataclass(frozen=True)
class SmoothEffect:
    expressions: tuple[Expression, ...]
    size: int | None = None
    by: Variable | None = None


@dataclass(frozen=True)
class RandomEffect:
    slopes: tuple[Interaction, ...]
    group: tuple[str, ...]
    correlated: bool


@dataclass(frozen=True)
class OffsetEffect:
    expression: Expression


Effect: TypeAlias = Interaction | SmoothEffect | RandomEffect | OffsetEffect


@dataclass(frozen=True)
class ModelFormula:
    """`response` has no expression, one, or the successes and the failures."""

    response: tuple[Expression, ...]
    right: Any  # The right side's tree. A dot in it can be expanded only once the data are known.
    beside: tuple[str, ...] = ()  # The columns that exposure= and offset= name.

    @property
    def response_names(self) -> list[str]:
        return list(dict.fromkeys(name for own in self.response for name in names_in(own)))

    @property
    def intercept(self) -> bool:
        return () in self.effects([])

    def effects(self, columns: list[str]) -> list[Effect]:
        """A dot stands for each of the `columns` that has no other role."""
        taken = {*self.response_names, *self.beside}
        others = [name for name in columns if name not in taken]
        return _Expander(others).with_intercept(self.right)

    def names(self, columns: list[str]) -> list[str]:
        """The columns that a prediction needs."""
        used = (name for own in self.effects(columns) for name in _names(own))
        return list(dict.fromkeys([*used, *self.beside]))


@lru_cache(64)
def parse(text: str) -> ModelFormula:
    from lark.exceptions import UnexpectedInput

    if len(text) > _LONGEST:
        raise ValueError(
            f"a formula may have up to {_LONGEST:,} characters. Use . for many columns"
        )
    try:
        *left, right = map(_plain, _parser().parse(text).children)
        formula = ModelFormula(_response(left[0]) if left and left[0] else (), right)
        formula.effects([])  # Any fault in it should show before the data are read.
    except UnexpectedInput as error:
        raise ValueError(
            f"the formula cannot be read past {text[: error.pos_in_stream]!r}. Put a name with "
            "spaces or signs in backticks"
        ) from None
    except RecursionError:
        raise ValueError("the formula is too long or too deeply nested") from None
    return formula


@cache
def _parser() -> Any:
    from lark import Lark

    return Lark(_GRAMMAR, parser="lalr")


def _plain(tree: Any) -> Any:
    """Lark's tree as nested tuples, in the form of an `Expression`."""
    if tree is None or isinstance(tree, str):
        return tree and str(tree)
    match (str(tree.data), *map(_plain, tree.children)):
        case ("binary", left, sign, right):
            return "^" if sign == "**" else sign, left, right
        case ("number", digits):
            return "number", float(digits)
        case ("quoted", name):
            return "column", name[1:-1]
        case node:
            return node


def _response(node: Any) -> tuple[Expression, ...]:
    if node[:2] != ("call", "cbind"):
        return (_numeric(node),)
    if len(node) != 4:
        raise ValueError("cbind takes the successes and the failures")
    return tuple(map(_numeric, node[2:]))


def _numeric(node: Any) -> Expression:
    if not names_in(expression := _arithmetic(node)):
        raise ValueError("a function in a formula needs a column, not only numbers")
    return expression


def _arithmetic(node: Any) -> Expression:
    match node:
        case ("column" | "number", _):
            return node
        case ("bracket", inner) | ("call", "I", inner):
            return _arithmetic(inner)
        case ("call", "log" | "sqrt" as name, inner) | ("negative" as name, inner):
            return name, _arithmetic(inner)
        case ("+" | "-" | "*" | "/" | "^" as sign, left, right):
            return sign, _arithmetic(left), _arithmetic(right)
        case ("call", name, *_):
            raise ValueError(f"a formula cannot have {name}() so. Its functions are {_FUNCTIONS}")
    raise ValueError("only arithmetic on columns can stand inside a formula's function")


@dataclass(frozen=True)
class _Expander:
    """Wilkinson and Rogers' algebra, on lists of effects."""

    columns: list[str]

    def with_intercept(self, node: Any) -> list[Effect]:
        effects = self._added([()], node)
        # As in R, main effects come before interactions.
        return sorted(effects, key=lambda own: max(len(own), 1) if isinstance(own, tuple) else 1)

    def _added(self, effects: list[Effect], node: Any) -> list[Effect]:
        steps = []
        while node[0] in ("+", "-"):  # A loop, since a long sum is a deep tree.
            steps.append((node[0], node[2]))
            node = node[1]
        for sign, own in [("+", node), *reversed(steps)]:
            sign, own = ("-", own[1]) if own[0] == "negative" else (sign, own)
            if own == ("number", 0):
                sign, own = "-" if sign == "+" else "+", ("number", 1)
            changed = self._effects(own)
            keys = set(map(_key, changed))
            kept = [effect for effect in effects if _key(effect) not in keys]
            effects = _distinct([*effects, *changed]) if sign == "+" else kept
        return effects

    def _effects(self, node: Any) -> list[Effect]:
        match node:
            case ("number", 1):
                return [()]
            case ("dot",):
                return [(Variable(("column", name)),) for name in self.columns]
            case ("bracket", ("|" | "||" as bar, left, right)):
                slopes = tuple(_interactions(self.with_intercept(left)))
                groups = map(_group, _interactions(self._effects(right)))
                return [RandomEffect(slopes, group, bar == "|") for group in groups if slopes]
            case ("bracket", inner):
                return self._added([], inner)
            case (":" | "*" | "/" as sign, left, right):
                first, second = (_interactions(self._effects(own)) for own in (left, right))
                if sign == "/":
                    return [*first, *_crossed([sum(first, ())], second)]
                return _distinct([*(first + second) * (sign == "*"), *_crossed(first, second)])
            case ("^", left, ("number", order)):
                own = found = _interactions(self._effects(left))
                for _ in range(min(int(order), len(own)) - 1):
                    found = _distinct([*found, *_crossed(found, own)])
                return [*found]
            case ("call", "offset", inner):
                return [OffsetEffect(_numeric(inner))]
            case ("call", "s", *arguments):
                return [_smooth(arguments)]
        return [(_variable(node),)]


def _variable(node: Any) -> Variable:
    match node:
        case ("call", "C", ("column", _) as column):
            return Variable(column, as_levels=True)
        case ("call", "poly", inner, degree):
            degree = degree[2] if degree[:2] == ("keyword", "degree") else degree
            return Variable(
                _numeric(inner), degree=_count(degree, "poly's degree", 1, _MOST_DEGREE)
            )
    return Variable(_numeric(node))


def _smooth(arguments: list[Any]) -> SmoothEffect:
    smooth = SmoothEffect(tuple(_numeric(own) for own in arguments if own[0] != "keyword"))
    if len(smooth.expressions) not in (1, 2):
        raise ValueError("s() takes one column or two")
    for _, name, value in (own for own in arguments if own[0] == "keyword"):
        if name not in ("k", "by"):
            raise ValueError(f"s() takes k= and by=, not {name}=")
        if name == "k":
            most = round(_MOST_BASIS / len(smooth.expressions) ** 2)
            smooth = replace(smooth, size=_count(value, "k", 3, most))
        else:
            smooth = replace(smooth, by=_variable(value))
    return smooth


def _count(node: Any, name: str, least: int, most: int) -> int:
    if node[0] != "number" or node[1] not in range(least, most + 1):
        raise ValueError(f"{name} must be a whole number from {least} to {most}")
    return int(node[1])


def _group(interaction: Interaction) -> tuple[str, ...]:
    if not interaction or any(own.expression[0] != "column" for own in interaction):
        raise ValueError("a random effect's group must be a column, or columns joined by : or /")
    return tuple(own.expression[1] for own in interaction)


def _interactions(effects: list[Effect]) -> list[Interaction]:
    plain = [own for own in effects if isinstance(own, tuple)]
    if len(plain) < len(effects):
        raise ValueError(
            "a smooth, a random effect or an offset can only be added to a formula. For a curve "
            "in each group, write s(x, by=group)"
        )
    return plain


def _crossed(first: list[Interaction], second: list[Interaction]) -> list[Any]:
    if len(first) * len(second) > _MOST_EFFECTS * 10:
        raise ValueError(f"a formula may have up to {_MOST_EFFECTS:,} interactions")
    crossed = _distinct([tuple(dict.fromkeys(left + right)) for right in second for left in first])
    if len(crossed) > _MOST_EFFECTS:
        raise ValueError(f"a formula may have up to {_MOST_EFFECTS:,} interactions")
    return crossed


def _key(effect: Effect) -> Any:
    return frozenset(effect) if isinstance(effect, tuple) else effect


def _distinct(effects: list[Any]) -> list[Any]:
    firsts: dict[Any, Effect] = {}
    for effect in effects:
        firsts.setdefault(_key(effect), effect)
    return list(firsts.values())


def _names(effect: Effect) -> list[str]:
    if isinstance(effect, RandomEffect):
        return [*(name for slope in effect.slopes for name in _names(slope)), *effect.group]
    if isinstance(effect, SmoothEffect):
        expressions = [*effect.expressions, *([effect.by.expression] if effect.by else [])]
    elif isinstance(effect, OffsetEffect):
        expressions = [effect.expression]
    else:
        expressions = [own.expression for own in effect]
    return [name for expression in expressions for name in names_in(expression)]
