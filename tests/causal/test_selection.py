from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from themecast.causal.examples import UpliftExamples
from themecast.causal.learners import LEARNERS, UpliftModel
from themecast.causal.selection import select

KINDS = np.array(["persuadable", "sure", "put off"])


def examples(effect, customers=4_000, days=4, seed=0):
    """Two campaigns that go mostly to high scores. Sure buyers have the highest."""
    random = np.random.default_rng(seed)
    who = np.tile(np.arange(customers), 2 * days)
    kind = random.integers(3, size=customers)[who]
    scores = np.array([0.2, 0.7, 0.4])[kind] + random.uniform(-0.15, 0.15, len(who))
    held_out = (random.random(customers) < 0.25)[who]
    sent = ~held_out & (random.random(len(who)) < scores)
    converted = random.random(len(who)) < scores + sent * effect(kind, scores)
    campaigns = np.repeat(["a", "b"], customers * days)
    traits = pa.table({"kind": KINDS[kind]})
    everyone = UpliftExamples(who, campaigns, scores, traits, sent, converted)
    return everyone.take(np.flatnonzero(sent | held_out))


def by_kind(kind, scores):
    return np.array([0.2, 0, -0.15])[kind]


def effects(model, campaigns=("a", "b")):
    """(kinds, campaigns), at each kind's usual score."""
    scores = np.array([[0.2], [0.7], [0.4]]).repeat(len(campaigns), axis=1)
    return model.effects(campaigns, scores, {"kind": pa.array(KINDS)})


@pytest.fixture(scope="module")
def selection():
    return select(examples(by_kind))


def test_both_learners_beat_propensity_where_the_likeliest_buyers_buy_anyway(selection):
    assert all(selection.rankings[name].gain.low > 0 for name in LEARNERS)
    assert selection.rankings["propensity"].qini.value < 0
    assert effects(selection.model) == pytest.approx(np.outer([0.2, 0, -0.15], [1, 1]), abs=0.07)


def test_propensity_stays_where_the_effect_follows_the_score():
    found = select(examples(lambda kind, scores: 0.4 * (scores - 0.25)))

    assert found.model is None
    assert found.rankings["propensity"].qini.low > 0


def test_a_stored_model_gives_the_same_effects_and_a_refit_the_same_bytes(selection):
    card, boosters = selection.model.dump()

    assert (effects(UpliftModel.load(card, boosters)) == effects(selection.model)).all()
    assert select(examples(by_kind)).model.dump() == (card, boosters)


def test_a_new_campaign_keeps_the_order_of_its_scores(selection):
    new = effects(selection.model, ["a", "new"])[:, 1]

    assert 0 < new[0] < new[2] < new[1]


@pytest.mark.parametrize(
    ("change", "lack"),
    [
        (lambda e: e.take(np.flatnonzero(e.sent)), "no campaign has"),
        (lambda e: e.take(np.flatnonzero(e.customers < 300)), "customers were held out"),
        (lambda e: replace(e, converted=e.converted & False), "0 examples converted"),
    ],
)
def test_too_little_data_gives_no_model_and_says_what_is_lacking(change, lack):
    found = select(change(examples(by_kind)))

    assert found.model is None
    assert lack in found.verdict
