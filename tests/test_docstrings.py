"""Every public name has a docstring that covers its parameters, with an example that holds."""

import doctest
import inspect
import re

import numpy as np
import pytest

import natfit
import natfit.report
from natfit.docstrings import documented, parameter_table

PUBLIC = {
    name: getattr(module, name) for module in (natfit, natfit.report) for name in module.__all__
}
ESTIMATORS = [value for value in PUBLIC.values() if hasattr(value, "fit")]


def members(is_wanted):
    """What natfit adds to the estimators, once each. scikit-learn documents `set_params`."""
    found = (
        value
        for estimator in ESTIMATORS
        for name, value in inspect.getmembers(estimator, is_wanted)
        if not name.startswith(("_", "set_"))
    )
    functions = (getattr(value, "fget", value) for value in found)
    return {own.__qualname__: own for own in functions if own.__module__.startswith("natfit")}


CALLABLES = PUBLIC | members(inspect.isfunction)
PROPERTIES = members(lambda value: isinstance(value, property))


def section(value, title):
    found = re.search(rf"^{title}\n-+\n(.*?)(?=^\w+\n-+$|\Z)", inspect.getdoc(value), re.M | re.S)
    return found[1] if found else ""


def parameters(value):
    """Without the fields that a dataclass keeps to itself."""
    if value in (natfit.UnfamiliarRowsWarning, natfit.report.Assessment):  # Users make neither.
        return set()
    fields = getattr(value, "__dataclass_fields__", {}).values()
    signature = inspect.signature(value.__init__ if inspect.isclass(value) else value)
    return set(signature.parameters) - {"self", *(field.name for field in fields if not field.repr)}


@pytest.mark.parametrize("name", CALLABLES)
def test_each_parameter_and_result_is_described(name):
    value = CALLABLES[name]
    described = re.findall(r"^(\w+) : ", section(value, "Parameters"), re.M)
    assert sorted(described) == sorted(parameters(value))
    if inspect.isfunction(value) and inspect.signature(value).return_annotation is not None:
        assert section(value, "Returns")
    assert ".md" not in value.__doc__  # The manual's files are not installed.


@pytest.mark.parametrize("name", CALLABLES)
def test_the_example_holds(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, names = section(CALLABLES[name], "Examples"), {"np": np, **PUBLIC}
    outcome = doctest.DocTestRunner().run(
        doctest.DocTestParser().get_doctest(text, names, name, "", 0)
    )
    assert outcome.attempted > 0
    assert outcome.failed == 0


def test_each_fitted_attribute_is_described():
    assert [name for name, getter in PROPERTIES.items() if not getter.__doc__] == []


def test_shared_entries_follow_the_signature_and_yield_to_a_docstrings_own():
    table = parameter_table("""
        size : int
            How many,
            at most.
        seed : int
            The seed.
        unit : str
            The unit.
        unused : str
            Nothing.
        """)

    @documented(table)
    def draw(size, unit="m", seed=None):
        """Draw.

        size : float
            Its own.
        {shared}
        """

    assert draw.__doc__.splitlines()[2:] == [
        "size : float",
        "    Its own.",
        'unit : str, default="m"',
        "    The unit.",
        "seed : int, optional",
        "    The seed.",
    ]
