"""`natfit show`."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from natfit.cells.names import counted, figure, listed, quoted
from natfit.cli import terminal
from natfit.inference.tables import Summary, summary_of
from natfit.report.advice import rule_words
from natfit.report.page import column_records
from natfit.report.text import likelihood_words, printable
from natfit.storage import load

_MEMBER_FACTS = ("weight_decay", "effective_parameters", "log_evidence")


def show(model: Path, as_json: bool) -> None:
    predictor = load(model)
    made, table, classes = predictor.provenance, summary_of(predictor), predictor.classes
    facts = {
        "task": predictor.task,
        "classes": None if classes is None else classes.tolist(),
        "estimator": predictor.estimator,
        "target": made and made.target,
        "rows": made.rows if made else predictor.log.weight,
        "held_out": made and made.held_out,
        "decision": None if classes is None else predictor.decision.describe(classes),
        "stop": predictor.log.stop,
        "parameters": predictor.parameters,
        "columns": column_records(predictor),
        **predictor.describe(),
        "coefficients": table and _records(table),
        "coefficient_notes": table and table.notes,
        **{_key(title): _records(own) for title, own in (table.sections if table else {}).items()},
    }
    if as_json:
        terminal.say_json(facts)
    else:
        terminal.say(*_lines(facts), *summary_lines(table))


def _records(table: Summary) -> list[dict[str, Any]]:
    return [dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True)]


def summary_lines(table: Summary | None, title: str = "Coefficients") -> Iterator[str]:
    if table is not None:
        keys, *rows = table.cells()
        yield from ("", f"{title}:")
        yield from terminal.table([list(map(_title, keys)), *rows], figures=True)
        yield from (f"  {printable(note)}" for note in table.footnotes())
        for name, section in table.sections.items():
            yield from summary_lines(section, name)


def _key(title: str) -> str:
    return title.lower().replace(" ", "_")


def _title(key: str) -> str:
    return key.replace("_", " ").capitalize()


def _lines(facts: dict[str, Any]) -> Iterator[str]:
    target = quoted(facts["target"]) if facts["target"] else "its target"
    outcome = f"one of {listed(facts['classes'])}" if facts["classes"] else "a number"
    yield f"{facts['estimator']} that predicts {target} as {outcome}."
    if formula := facts["parameters"].get("formula"):
        yield f"Its formula is {printable(formula)}"
    if facts["rows"]:
        yield f"It learned from {counted(round(facts['rows']), 'row')}."
    if not facts["classes"]:
        yield f"Likelihood: {likelihood_words(facts['likelihood'])}."
    elif facts["decision"]["positive"] is not None:
        yield rule_words(facts["decision"])
    if facts.get("target_transform"):
        yield "It models the target's logarithm, and predicts in the target's own units."
    if facts["holds_rows"]:
        yield "It holds training rows. Share it only with people who may see those."
    yield ""
    yield from terminal.column_table(facts["columns"])
    if held_out := facts["held_out"]:
        yield from ("", *terminal.held_out_tables("Scored", held_out))
    yield from ("", "Members:")
    yield from _members(facts["members"])


def _members(members: list[dict[str, Any]]) -> list[str]:
    """A row for each kind of member, since a blend has several of each."""
    kinds = defaultdict(list)
    for member in members:
        kinds[member["kind"], tuple(member.get("hidden", ()))].append(member)
    total = sum(member["share"] for member in members) or 1  # Calibration scales all shares.
    records = [
        {
            "kind": f"{kind} {_cell(hidden)}" if hidden else kind,
            "count": len(alike),
            "share": f"{sum(member['share'] for member in alike) / total:.0%}",
            **{fact: alike[0].get(fact) if len(alike) == 1 else None for fact in _MEMBER_FACTS},
        }
        for (kind, hidden), alike in kinds.items()
    ]
    keys = [key for key in records[0] if any(record[key] for record in records)]
    return _table([{key: record[key] for key in keys} for record in records])


def _table(records: list[dict[str, Any]]) -> list[str]:
    titles = list(map(_title, records[0]))
    rows = [[_cell(value) for value in record.values()] for record in records]
    return terminal.table([titles, *rows], figures=True)


def _cell(value: Any) -> str:
    if isinstance(value, list | tuple):
        return ",".join(map(_cell, value)) or "-"
    return value if isinstance(value, str) else figure(value)
