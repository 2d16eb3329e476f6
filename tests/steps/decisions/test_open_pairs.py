"""Reading back a day that stored only its open pairs, and one whose rewards were shares."""

from datetime import UTC, datetime, time, timedelta
from decimal import Decimal

import pytest

from tests.allocation.world import DAY, campaign, night, rulebook
from themecast.allocation.rules.reasons import Reason
from themecast.allocation.summary import campaign_rows
from themecast.steps.decisions.decide_record import publish
from themecast.steps.decisions.decide_spend import spent
from themecast.steps.decisions.explain import explain
from themecast.tables.decisions import DECISIONS
from themecast.tables.outcomes import OUTCOMES
from themecast.workspace import Workspace

NEXT = DAY + timedelta(1)
FEW = [
    campaign("sent", theme="T", eligibility="age > 30", value=20),
    campaign("rival", theme="T"),
    campaign("closed", theme="T", eligibility="age > 60"),
    campaign("later", theme="T", start=NEXT),
    campaign("weekend", theme="T", eligibility="age > 60", weekdays="Sat"),
]
MANY = FEW + [campaign(f"k{n}", theme="T", eligibility="age > 90") for n in range(200)]


def published(folder, campaigns, spark=None, scores=(0.5,), **columns):
    book = rulebook(campaigns, workspace=folder)
    workspace, planned = Workspace(book.conf, spark), night(book, scores, **columns)
    publish(workspace, DAY, planned, campaign_rows(planned.night, planned.totals, "test", []))
    return workspace, planned


@pytest.mark.parametrize("campaigns", [FEW, MANY])
def test_explain_gives_every_campaigns_reason(tmp_path, campaigns):
    workspace, _ = published(tmp_path, campaigns, meets={0: [0]})

    result = explain(workspace, DAY, "c0")

    reasons = [found["reason"] for found in result.details["campaigns"].values()]
    assert reasons[:5] == ["sent", "exclusion", "eligibility", "not_running", "not_running"]
    assert reasons[5:] == ["eligibility"] * (len(campaigns) - 5)
    assert "score 0.500, uplift +0.500, expected value 5.00" in result.lines[2]
    assert result.lines[3].endswith("(age > 60)")


@pytest.mark.slow
@pytest.mark.parametrize("campaigns", [FEW, MANY])
def test_spark_reads_a_campaigns_reason_from_either_layout(spark, tmp_path, campaigns):
    from themecast.allocation.spark.decisions import of_campaign, open_campaigns

    workspace, _ = published(tmp_path, campaigns, spark, meets={0: [0]})

    columns = of_campaign("reason", 1), open_campaigns()[0]["expected_value"]
    assert tuple(workspace.read(DECISIONS).select(*columns).first()) == (Reason.EXCLUSION, 10)


@pytest.mark.slow
def test_a_share_of_spend_is_owed_on_what_was_spent_up_to_its_ceiling(spark, tmp_path, monkeypatch):
    shares = campaign("a", value=50, reward="5% up to 10", budget=1_000, end=NEXT)
    spends = dict.fromkeys(range(4), (20,))
    workspace, planned = published(tmp_path, [shares], spark, [0.5] * 4, expected_spends=spends)
    messages, noon = planned.messages.to_pylist(), datetime.combine(DAY, time(12), UTC)
    bought = [(0, 30), (0, 10), (1, 900), (2, None)]
    common = {"campaign": "a", "kind": "conversion", "timestamp": noon, "known_at": noon}
    rows = [common | {"message_id": messages[at]["message_id"], "spend": n} for at, n in bought]
    workspace.append(OUTCOMES, OUTCOMES.rows(rows))
    monkeypatch.setattr(workspace.runs, "last_day", lambda *_, **__: NEXT)

    owed = spent(workspace, rulebook([shares], NEXT))["a"]

    unknown, waiting = messages[2]["reward_per_conversion"], messages[3]["reward"]
    assert owed == Decimal(2 + 10) + unknown + waiting
