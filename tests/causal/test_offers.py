import numpy as np

from themecast.causal.intervals import Moments
from themecast.causal.offers import compare_offers


def offers(seed, lift=0.0, reward=0.0, sigma=0.0, count=4_000, lean=0.85):
    """Cash goes mostly to keen customers, who convert at 40%; the others do at 10%."""
    random = np.random.default_rng(seed)
    keen = random.random(count) < 0.5
    chance = np.where(keen, lean, 0.1)
    cash = random.random(count) < chance
    weight = 1 / np.where(cash, chance, 1 - chance)
    converted = random.random(count) < np.where(keen, 0.4, 0.1) + lift * cash
    paid, cost = converted * cash * reward, np.full(count, 0.1)
    earned = converted * 10 * random.lognormal(-(sigma**2) / 2, sigma, count) - paid
    plain = [np.ones(count), cost, paid, converted, earned]
    terms = np.column_stack([*plain, weight, weight * converted, weight * earned, weight * cost])
    return {"cash": Moments.of(terms[cash]), "plain": Moments.of(terms[~cash])}


def test_an_offer_is_not_favoured_for_going_to_keen_customers_or_for_a_few_large_values():
    for sigma in (0, 2):
        found = [compare_offers(offers(seed, sigma=sigma)) for seed in range(200)]

        for name in ("cash", "plain"):
            assert np.mean([own[0].is_favoured and own[0].offer == name for own in found]) <= 0.04


def test_an_offer_that_converts_more_loses_if_its_reward_costs_more_than_that():
    best, other = compare_offers(offers(0, lift=0.1, reward=6, count=20_000))

    assert (best.offer, best.is_favoured, other.is_favoured) == ("plain", True, False)
    assert best.lead.low < 0.25 * 10 - 0.35 * 4 < best.lead.high
    assert best.net_value.low < 2.4 < best.net_value.high
    assert other.conversion_rate.low < 0.35 < other.conversion_rate.high


def test_none_is_favoured_if_one_was_closed_to_some_customers():
    assert not any(own.is_favoured for own in compare_offers(offers(0, lean=0, count=20_000)))


def test_too_few_messages_or_no_conversion_give_no_comparison():
    assert compare_offers(offers(0, count=12)) == []
    assert (
        compare_offers({"a": Moments.of(np.zeros((20, 9))), "b": Moments.of(np.zeros((20, 9)))})
        == []
    )
