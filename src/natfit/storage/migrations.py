"""Bringing the entries of an earlier format up to today's. Nothing else knows the old ones."""

from typing import Any

import numpy as np

from natfit.storage.structure import Entry

# The records that kept their fields from formats 1 and 2.
_TAGS = {
    "Classes": "classes",
    "Column": "column",
    "ExactCovariance": "exact_covariance",
    "FactoredCovariance": "factored_covariance",
    "FeatureMap": "feature_map",
    "FrameEncoding": "frame_encoding",
    "LayerCovariance": "layer_covariance",
    "MatrixEncoding": "matrix_encoding",
    "Network": "network",
    "NoiseShape": "noise_shape",
    "Quantity": "quantity",
}


def migrated(predictor: Entry, version: int) -> Entry:
    """Format 1 is format 2 without two fields, so one migration serves both."""
    return predictor if version > 2 else _predictor(**_retagged(predictor).fields)


def _retagged(value: Any) -> Any:
    if isinstance(value, Entry):
        value.tag = _TAGS.get(value.tag, value.tag)
        _retagged(list(value.fields.values()))
    elif isinstance(value, list | tuple):
        for item in value:
            _retagged(item)
    return value


def _entry(tag: str, /, **fields: Any) -> Entry:
    return Entry(tag, fields)


def _predictor(
    encoding: Entry,
    target: Entry,
    members: list[Entry],
    noise: Entry | None,
    territory: Entry | None,
    notes: dict[str, Any],
    unseen: Entry | None = None,
) -> Entry:
    if encoding.tag == "frame_encoding":
        encoding.fields["terms"] = _terms(encoding.fields["columns"])
    likelihood = "gaussian"
    if target.tag == "quantity":
        target.fields["base"] = np.zeros(len(target.fields["shift"]))
    else:
        binary = target.fields["multilabel"] or len(target.fields["labels"]) == 2
        likelihood = "bernoulli" if binary else "categorical"
    calibrator = _entry(
        "calibrator",
        shares=tuple(member.fields["share"] for member in members),
        moderation=members[0].fields["moderation"],  # Only a lone member was ever moderated.
        noise=noise and _noise(**noise.fields),
        novelty=_novelty(territory, unseen) if noise else _entry("novelty"),
    )
    log = {key: notes[key] for key in ("history", "stop", "steps", "passes") if key in notes}
    return _entry(
        "predictor",
        encoding=encoding,
        target=target,
        likelihood=_entry(likelihood),
        members=[_member(member, noise) for member in members],
        calibrator=calibrator,
        log=_entry("training_log", **log, weight=notes.get("rows")),
        estimator=notes["estimator"],
        parameters=notes["parameters"],
        provenance=_provenance(notes) if "recipe" in notes else None,
    )


def _terms(columns: tuple[Entry, ...]) -> tuple[Entry, ...]:
    """Each column was its own term."""
    tags = {"text": "factor_term", "date": "date_term"}
    used = (own for own in columns if own.fields["kind"] != "text" or own.fields["levels"])
    return tuple(
        _entry(tags.get(own.fields["kind"], "number_term"), columns=(own,)) for own in used
    )


def _member(member: Entry, noise: Entry | None = None) -> Entry:
    fields = {key: member.fields[key] for key in ("features", "network", "weights", "covariance")}
    if facts := member.fields["facts"]:
        scaled = noise is not None and fields["covariance"] is not None
        dispersion = noise.fields["variance"] if noise and scaled else None
        fields["statistics"] = _entry("fit_statistics", **facts, dispersion=dispersion)
    # The covariance for few rows was built from them. No file says how many rows the others had.
    dual = fields["covariance"] and fields["covariance"].fields.get("prior_variances") is not None
    return _entry("network_member", **fields, holds_rows=bool(dual))


def _noise(members: list[Entry], dissent: float = 1.0, **fields: Any) -> Entry:
    share = sum(member.fields["share"] for member in members)
    networks = [_member(member) for member in members]
    return _entry("noise", **fields, members=networks, share=share, disagreement=dissent)


def _novelty(territory: Entry | None, unseen: Entry | None) -> Entry:
    """These models held no value and doubted no gap, and their variance had no practical limit."""
    ranges = ignorance = None
    if territory is not None:
        low, high, scales = (territory.fields[key] for key in ("low", "high", "scales"))
        edges, zeros = np.stack([low, high]), np.zeros(len(low))
        endless = np.stack([zeros - np.inf, zeros + np.inf])
        unused = {"far": endless, "typical": zeros, "complete": zeros > 0}
        ranges = _entry("ranges", edges=edges, scales=scales, reach=zeros + 1e6, **unused)
    if unseen is not None:
        levels, variances = unseen.fields["columns"], unseen.fields["variances"]
        groups = {"numbers": np.arange(0), "levels": levels, "texts": np.ones(len(variances), int)}
        ignorance = _entry("ignorance", **groups, variances=variances)
    return _entry("novelty", ranges=ranges, ignorance=ignorance)


def _provenance(notes: dict[str, Any]) -> Entry:
    def spelling(fields: dict[str, Any] | None) -> Entry | None:
        words = {key: tuple(fields[key]) for key in ("missing", "real")} if fields else {}
        return Entry("spelling", fields | words) if fields else None

    recipe, known = notes["recipe"], notes["distribution"]
    roles = {role: spelling(recipe[role]) for role in ("target", "weight")}
    features = tuple(map(spelling, recipe["features"]))
    moments = {"mean": known["shares"]} if "shares" in known else known
    return _entry(
        "provenance",
        **{key: notes[key] for key in ("target", "rows", "held_out", "columns")},
        marginal=Entry("marginal", {key: np.atleast_1d(own) for key, own in moments.items()}),
        recipe=_entry("file_recipe", features=features, **roles, separator=recipe["separator"]),
    )
