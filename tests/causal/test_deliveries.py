import numpy as np
import pyarrow as pa
import pytest

from themecast.causal.deliveries import DeliveryLog

WINDOWS, RATES = np.array(["morning", "evening", "night"]), np.array([0.1, 0.2, 0.3])


def judge(seed, wanted, count=3_000):
    """Keen customers convert twice as often, and the log mostly reaches them in the morning."""
    random = np.random.default_rng(seed)
    keen = random.random(count) < 0.5
    chances = np.where(keen[:, None], [0.8, 0.2, 0], [0.3, 0.7, 0])
    logged = (random.random(count) > chances[:, 0]).astype(int)
    same = dict.fromkeys(
        ("campaign", "offer", "new_offer", "channel", "new_channel"), ["x"] * count
    )
    columns = {
        "unit": np.arange(count),
        "score": keen * 0.5,
        "timing_propensity": chances[np.arange(count), logged],
        "earned": 10.0 * (random.random(count) < RATES[logged] * (1 + keen)),
        "send_window": WINDOWS[logged],
        "new_send_window": random.choice(WINDOWS, count, p=wanted),
    }
    options = {"offer": ["x"], "channel": ["x"], "send_window": list(WINDOWS[:2])}
    deliveries = DeliveryLog(options, stands_for={"x": 2.0})
    logs = [deliveries.log(pa.record_batch(same | columns))]
    truth = 2 * 10 * ((wanted - chances) @ RATES) @ (1 + keen) / 5
    return deliveries.judge(lambda function: function(logs), days=5, never_logged=0), truth


@pytest.mark.parametrize(("wanted", "verdict"), [((0, 1, 0), "better"), ((0.95, 0.05, 0), "worse")])
def test_another_time_is_judged_as_it_truly_is(wanted, verdict):
    found = [judge(seed, wanted) for seed in range(100)]

    assert np.mean([finding.difference.covers(truth) for finding, truth in found]) >= 0.93
    assert np.mean([finding.verdict == verdict for finding, _ in found]) > 0.8


def test_a_time_that_had_no_chance_gets_no_verdict():
    finding, _ = judge(0, (0.3, 0.3, 0.4))

    assert finding.verdict is None and "never logged" in finding.faults[0]
