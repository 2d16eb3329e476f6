import json

import pytest

from themecast.allocation.rules.reasons import Reason
from themecast.allocation.summary import stopping_rule


@pytest.mark.parametrize(
    ("sent", "lost", "words"),
    [
        (
            0,
            {"eligibility": 9_000, "cooldown": 40},
            "of its audience of 40, most lost (40): in its cool-down",
        ),
        (
            0,
            {"eligibility": 900, "consent": 30, "below_cost": 10},
            "the last 10: the expected value",
        ),
        (5, {"eligibility": 900, "holdout": 1}, "of its audience of 6, most lost (1)"),
        (0, {"eligibility": 900}, "nobody is in its audience (listed in vip.csv; new; age > 1)"),
        (0, {"eligibility": 900, "holds_product": 2}, "already holds the product"),
    ],
)
def test_the_rule_that_is_named_stopped_the_campaigns_own_audience(sent, lost, words):
    funnel = [{"rule": r.name.lower(), "lost": lost.get(r.name.lower(), 0)} for r in [*Reason][1:]]
    rules = {"audience": ["new", {"path": ["/lists/vip.csv"]}], "eligibility": "age > 1"}

    assert words in stopping_rule({"funnel": funnel, "sent": sent, "rules": json.dumps(rules)})
