"""The tree member, and its features for columns of many levels."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import natfit
from natfit.kernels import engine_bins, engine_trees
from natfit.kernels.threads import at_most
from natfit.predictor.trees import TreeMember
from natfit.training import run
from natfit.training.calibrating.trial import turned_away
from natfit.training.fitting.crossfit import CANDIDATES, CrossFit
from natfit.training.members.networks import Networks
from natfit.training.members.trees.candidate import Trees
from natfit.training.members.trees.levels import Mean, column_features, terms_of
from natfit.training.members.trees.sample import Sample
from natfit.training.progress import Progress
from natfit.training.settings import Settings


@pytest.fixture
def trees_alone(monkeypatch):
    for name in set(CANDIDATES) - {"trees"}:
        monkeypatch.delitem(CANDIDATES, name)


def crossfit_of(X, y, task="regress", **arguments):
    settings = Settings("auto", task)
    splitter, rng = run.prepare(settings, run.FitArguments(X, y, **arguments)), settings.rng()
    return CrossFit(splitter, splitter.folds(3, rng), settings, rng)


def fitted(crossfit, seconds=np.inf):
    return Trees().cross_fit(crossfit, Progress(), seconds)


def held_out_error(crossfit):
    errors = (fitted(crossfit).impartial - crossfit.truth[0]) * crossfit.dataset.target.scale
    return np.sqrt(np.mean(errors**2))


def error(model, X, truth):
    return np.sqrt(np.mean((model.predict(X) - truth) ** 2))


def names(codes):
    return np.char.add("n", np.asarray(codes).astype(str))


def records(rows, seed=0):
    """A step in x, an effect for each of 150 shops and one for a gap, with noise of 0.3."""
    rng, effects = np.random.default_rng(seed), np.random.default_rng(9).normal(size=150)
    x, shop, gap = rng.normal(size=rows), rng.integers(150, size=rows), rng.random(rows) < 0.2
    mean = np.where(gap, 2, x > 0.5) + effects[shop]
    X = pd.DataFrame({"x": np.where(gap, np.nan, x), "shop": names(shop)})
    return X, mean + rng.normal(0, 0.3, rows), mean


def leaves_reached(codes, splits):
    asked = codes[splits[..., 0]]
    inside = (asked >= splits[..., 1:2]) & (asked <= splits[..., 2:])
    return np.einsum("tdr,d->tr", inside, 2 ** np.arange(splits.shape[1])[::-1])


def test_a_forest_adds_up_the_leaves_that_a_plain_walk_reaches():
    rng = np.random.default_rng(0)
    codes = rng.integers(256, size=(5, 2500), dtype=np.uint8)
    ranges = np.sort(rng.integers(256, size=(7, 3, 2)), axis=2)
    splits = np.dstack([rng.integers(5, size=(7, 3)), ranges]).astype(np.int32)
    reached = leaves_reached(codes, splits)
    for outputs in (1, 3):
        leaves = rng.normal(size=(7, 8, outputs)).astype(np.float32)
        expected = leaves[np.arange(7)[:, None], reached].sum(axis=0, dtype=float)
        assert engine_trees.forest_outputs(codes, splits, leaves) == pytest.approx(expected)


@pytest.mark.parametrize("forward", [False, True])
def test_sums_out_of_block_match_their_definition(forward):
    rng, starts = np.random.default_rng(0), np.array([0, 30, 30, 75, 100])
    bins, terms = rng.integers(4, size=(3, 100), dtype=np.int32), rng.normal(size=(100, 3))
    keys, terms = bins[2] * 2**engine_bins.KEY_BITS + bins[0], terms.astype(np.float32)
    distinct, levels = engine_bins.numbered(bins, (2, 0))
    assert (distinct[levels] == keys).all() and len(distinct) == len(set(keys))
    block = np.repeat(np.arange(4), np.diff(starts))
    others = block[:, None] > block if forward else block[:, None] != block
    sums, _ = engine_bins.out_of_block(levels, len(distinct), terms, starts, forward)
    assert sums == pytest.approx((others & (keys[:, None] == keys)) @ terms, abs=1e-5)


def test_trees_learn_steps_gaps_and_levels_and_survive_a_file(trees_alone, tmp_path):
    (X, y, _), (new, _, mean) = records(4000), records(1000, seed=1)
    model = natfit.AutoRegressor(cv=3, loss="squared_error").fit(X, y)
    assert error(model, new, mean) < 0.25  # The mean itself has a deviation of 1.3.
    model.save(tmp_path / "model.natfit")
    loaded = natfit.load(tmp_path / "model.natfit")
    assert (loaded.predict(new) == model.predict(new)).all()
    assert loaded.predict(new[7:8]) == pytest.approx(model.predict(new)[7])
    assert np.isfinite(loaded.predict(new.assign(shop="unheard of"))).all()


def test_members_predict_the_outputs_that_boosting_saw_on_any_number_of_threads():
    X, y, _ = records(2500)
    labels = np.digitize(y, [-0.5, 0.5, 1.5])
    crossfit = crossfit_of(X, labels, "classify")
    trees = fitted(crossfit)
    assert trees.final[0].leaves.shape[2] == 4
    assert crossfit.outputs(trees.by_fold) == pytest.approx(trees.outputs, abs=1e-4)
    assert (trees.outputs.argmax(axis=1) == crossfit.truth[0]).mean() > 0.65
    with at_most(1):
        assert (fitted(crossfit_of(X, labels, "classify")).outputs == trees.outputs).all()


def test_a_row_has_no_part_in_its_own_level_mean():
    sample = Sample.of(crossfit_of(*records(3000)[:2]))
    (mean,) = (own for own in column_features(sample) if isinstance(own, Mean))
    seen, targets = np.ones(len(sample), bool), sample.targets.copy()
    targets[0] += 50
    changed = replace(mean, terms=terms_of(replace(sample, targets=targets).at_base, 0))
    before, after = (own.coded(sample, seen)[0] for own in (mean, changed))
    assert before[0] == after[0] and (before != after).any()


@pytest.mark.parametrize("rows_per_level", [2, 8])
def test_a_column_of_noise_does_not_improve_the_held_out_loss(rows_per_level):
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(2, 4000))
    X = pd.DataFrame({"x": x, "id": names(rng.permutation(4000) // rows_per_level)})
    without, with_it = (held_out_error(crossfit_of(own, x + noise)) for own in (X[["x"]], X))
    assert noise.std() < with_it and with_it == pytest.approx(without, rel=0.005)


def test_a_cross_is_found_where_neither_column_tells_anything():
    rng = np.random.default_rng(0)
    day, place = rng.integers(30, size=6000), rng.integers(8, size=6000)
    X = pd.DataFrame({"day": day, "place": names(place), "other": rng.normal(size=6000)})
    y = rng.normal(size=(30, 8))[day, place] + rng.normal(size=6000)
    crossfit = crossfit_of(X, y)
    assert (fitted(crossfit).final[0].lookups.variables[:, 1] >= 0).any()
    assert 0.98 < held_out_error(crossfit) < 1.08  # From 1.41, and the noise is 1.


def test_level_means_are_not_trusted_when_every_level_is_new():
    rng = np.random.default_rng(0)
    person, x = rng.integers(300, size=3000), rng.normal(size=3000)
    rest = rng.normal(size=300)[person] + rng.normal(0, 0.3, 3000)
    X = pd.DataFrame({"x": x, "person": names(person)})
    crossfit = crossfit_of(X, x + rest, groups=person)
    assert held_out_error(crossfit) == pytest.approx(rest.std(), rel=0.04)


def test_a_model_tells_nothing_of_a_rare_levels_target():
    X, y, _ = records(1500)
    X.loc[:7, "shop"], y[:8] = ["high"] * 4 + ["low"] * 4, np.repeat([8, -8], 4)
    crossfit = crossfit_of(X, y)
    dataset, (member,) = crossfit.dataset, fitted(crossfit).final
    table = dataset.encoding.table(pd.DataFrame({"x": [0.0, 0.0], "shop": ["high", "low"]}))
    high, low = dataset.predictor([member]).outputs(table)
    assert high == low


def test_a_split_that_parts_off_under_five_rows_has_no_effect():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 4))
    crossfit = crossfit_of(X, X[:, 0] + rng.standard_t(2, 300))
    member, rows = fitted(crossfit).by_fold[0], crossfit.folds[0].train
    codes = member.variables.bins(crossfit.dataset.encoding.table(X[rows]))[member.direct]
    counts = np.array(
        [np.bincount(own, minlength=64) for own in leaves_reached(codes, member.splits)]
    )
    thin = counts.reshape(-1, 2).min(axis=1) < 5
    left, right = member.leaves.reshape(-1, 2).T
    assert (left == right)[thin].all() and (left != right)[~thin].mean() > 0.99


def test_weights_decide_between_rows_that_disagree(trees_alone):
    x = np.random.default_rng(0).normal(size=(1000, 1))
    sign = np.resize([1, -1], 1000)
    model = natfit.AutoRegressor(cv=3, loss="squared_error")
    model.fit(x, sign * np.sign(x[:, 0]), sample_weight=np.where(sign > 0, 9, 1))
    assert model.predict([[-1], [1]]) == pytest.approx([-0.8, 0.8], abs=0.12)


def test_counts_are_learnt_beside_an_exposure(trees_alone):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=1500), "years": np.exp(rng.uniform(0, 6, 1500))})
    y = rng.poisson(X.years * np.where(X.x > 0, 5, 0.5))
    model = natfit.AutoRegressor(cv=3, loss="poisson", exposure="years").fit(X, y)
    new = pd.DataFrame({"x": [-1.0, 1.0], "years": [10.0, 1000.0]})
    assert model.predict(new) == pytest.approx([5, 5000], rel=0.1)


def test_a_sparse_feature_is_split_on_being_there():
    X = sparse.random_array((1500, 40), density=0.2, rng=0, format="csr")
    there = X[:, :2].toarray() != 0
    assert held_out_error(crossfit_of(X, 1.0 * (there[:, 0] ^ there[:, 1]))) < 0.1


def test_a_spent_budget_stops_the_trees_at_once():
    trees = fitted(crossfit_of(*records(2500)[:2]), seconds=0)
    assert trees.log.stop == "used up the time budget" and trees.log.steps <= 1


def test_a_member_that_would_read_outside_its_arrays_is_refused():
    crossfit = crossfit_of(*records(600)[:2])
    encoding, (member,) = crossfit.dataset.encoding, fitted(crossfit).final
    assert isinstance(member, TreeMember) and member.fits(encoding)
    variables, lookups = member.variables, member.lookups
    for damage in (
        {"splits": member.splits + 99},
        {"leaves": member.leaves[:, :-1]},
        {"direct": member.direct - 99},
        {"variables": replace(variables, sources=variables.sources + 1)},
        {"variables": replace(variables, places=variables.places[:-1])},
        {"lookups": replace(lookups, starts=lookups.starts + 1)},
        {"lookups": replace(lookups, variables=lookups.variables + 99)},
    ):
        assert not replace(member, **damage).fits(encoding)


def test_thousands_of_levels_cost_a_table_none_of_its_members():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=14_000), "id": names(np.arange(14_000) // 2)})
    narrow, wide = (crossfit_of(own, X.x.to_numpy()).dataset for own in (X[["x"]], X))
    assert len(wide.statistics.filled) == 7000
    for kind in (Networks, Trees):
        assert len(kind.proposals(wide)) == len(kind.proposals(narrow)) > 0


def test_one_large_fold_turns_away_a_candidate_that_adds_nothing():
    X, y, _ = records(4500)
    crossfit, candidates = crossfit_of(X, y), [Trees()]
    targets = crossfit.truth[0]
    assert turned_away(candidates, crossfit, 0 * targets) == []
    nearly_right = targets + np.random.default_rng(0).normal(0, 0.005, targets.shape)
    assert turned_away(candidates, crossfit, nearly_right) == candidates


def test_the_saved_trees_learn_from_rows_that_no_fold_trained_on():
    day, x = np.arange(1000.0), np.random.default_rng(0).integers(2, size=1000)
    X, y = np.column_stack([day, x]), 3.0 * x + (day > 900)
    crossfit = crossfit_of(X, y, times=day)
    assert max(fold.train.max() for fold in crossfit.folds) < 900
    model = crossfit.dataset.predictor(fitted(crossfit).final)
    np.testing.assert_allclose(model.mean(X[920:]), y[920:], atol=0.3)
