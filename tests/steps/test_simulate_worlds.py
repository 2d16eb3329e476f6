import pytest

from themecast.steps.simulate import simulate


@pytest.mark.thorough
def test_real_nights_send_the_offers_of_a_world_with_rewards(spark, tmp_path):
    result = simulate(tmp_path, days=2, customers=400, spark=spark, world="rewards")

    figures = result.details["default"]
    assert 0 < figures["messages"] <= 2 * 5 * 10
    assert figures["oracle"] > max(figures["expert"], figures["earned"])
