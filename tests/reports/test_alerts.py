import pytest

from tests.reports.night import (
    CONF,
    DAY,
    accuracy,
    campaign,
    load,
    measured,
    night,
    shift,
    tonight,
    uplift,
)
from themecast.reports.alerts import alerts
from themecast.reports.page import sections


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        (
            {"campaigns": [campaign("stay", 0, status="paused", shortfall=10)]},
            "stay is paused It fell 10 short of its daily minimum of 50. Of its audience of 100, "
            "most lost (60): no consent",
        ),
        ({"campaigns": [campaign("stay", 0)]}, "stay sends nothing"),
        ({"campaigns": []}, "not decided"),
        ({"uplift": [uplift("stay", -30)]}, "stay is losing money"),
        (
            {"uplift": [measured("stay", 100, rewards=130)]},
            "at best 140 EUR, and costs and rewards come to 150 EUR",
        ),
        (tonight(holdout_share=0.3), "share is off Tonight: 5 of 100 customers are held out"),
        (
            tonight(holdout_share=0, customers=night().night["customers"] | {"holdout": 0}),
            "Nobody is held out",
        ),
        (
            {
                "uplift": [],
                "holdout_faults": [{"campaign": None, "kind": "outcomes", "fault": "x"}],
            },
            "outcomes seem to be missing All campaigns: x.",
        ),
        (
            tonight(notes=["ALERT: the night was missed. Look.", "Calm"]),
            "The night was missed Look.",
        ),
        (tonight(notes=["ALERT: Once."]) | {"notes": ["ALERT: Once."]}, "Once"),
        ({"loads": [load(3)], "rejected": {"no amount": 3}}, "3 of 100 rows rejected Why: no am"),
        ({"uncategorised": 6}, "6 transactions uncategorised"),
        ({"drift": [shift("amounts", [800, 200])]}, "Drift: purchase amounts"),
        ({"realised_accuracy": accuracy(0.01)}, "not clearly better than frequency"),
        ({"realised_accuracy": accuracy(0.1, observed=200)}, "Chances are too high"),
        ({"conf": CONF.model_copy(update={"holdings": "a.csv"}), "products": None}, "no product"),
        ({"model": "frequency"}, "The frequency baseline is the champion"),
        ({"inside_gate_in_a_row": 3}, "stopped improving"),
        ({"failed_training": DAY}, "Retraining failed on 19 July 2025"),
    ],
)
def test_each_trouble_raises_its_own_alert_and_no_other(changes, words):
    facts = night(**changes)

    (alert,) = alerts(facts)

    assert words in f"{alert.title} {alert.text}"
    assert alert.anchor in [section.anchor for section in sections(facts)]


def test_a_calm_night_raises_none():
    assert alerts(night()) == []


def test_holdings_alone_bring_no_word_of_theme_predictions():
    facts = night(predicts_themes=False, model="frequency", seconds={})

    anchors = [section.anchor for section in sections(facts)]

    assert alerts(facts) == []
    assert anchors == ["tonight", "sending", "products", "data", "labs"]
