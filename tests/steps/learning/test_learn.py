"""`learn` on a few messages that are written by hand."""

from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from themecast.bandits.sends import in_brief
from themecast.config.campaigns import Campaign
from themecast.config.settings import load_settings
from themecast.errors import ThemecastError
from themecast.steps.learning.learn import bandits_for, check_names, learn
from themecast.steps.learning.learn_outcomes import check_reports
from themecast.steps.sources.ingest import ingest
from themecast.workspace import Workspace
from themecast.workspace.runs import Run
from themecast.workspace.tables.decisions import CAMPAIGNS, MESSAGES
from themecast.workspace.tables.learning import ARMS, LAG_CURVES, SENDS
from themecast.workspace.tables.outcomes import OUTCOMES

ZONE = "America/Chicago"
STAY = {"name": "stay", "theme": "Hotels", "value": 12}
HEADER = "Customer ID,Campaign,Event,Timestamp,Value\n"


def march(day):
    return date(2025, 3, day)


def publish(workspace, day, *customers):
    """As `decide` does: these customers get the campaign by email at noon."""
    noon = datetime(2025, 3, day, 12, tzinfo=ZoneInfo(ZONE))
    same = {"campaign": "stay", "channel": "email", "send_window": "afternoon", "send_at": noon}
    slot = {"placement": "home", "position": 2, "score": 0.5}
    sent = [{"customer_id": c, "message_id": f"{c}@{day}", **same, **slot} for c in customers]
    rules = {"rules": Campaign(**STAY).model_dump_json(), "status": "running", "sent": len(sent)}
    messages = MESSAGES.rows(sent)
    sends = in_brief(messages, {"score": np.full(len(sent), 0.5)}, len(sent))
    campaigns = CAMPAIGNS.rows([{"campaign": "stay", "theme": "Hotels", **rules}])
    for table, rows in ((CAMPAIGNS, campaigns), (SENDS, sends), (MESSAGES, messages)):
        workspace.replace_day(table, march(day), rows)
    workspace.runs.record(Run("decide", march(day), datetime.now(UTC), 0, {}, {}, {}, [], {}))


def outcomes(workspace):
    """Customer, kind, day of March, message and value."""
    rows = workspace.collect(OUTCOMES).sort_by("timestamp").sort_by("customer_id").to_pylist()
    return [(r["customer_id"], r["kind"], r["day"].day, r["message_id"], r["value"]) for r in rows]


def arms(workspace, day):
    return sorted(workspace.collect(ARMS, as_of=march(day)).to_pylist(), key=str)


def without_spark(tmp_path, **settings):
    conf = {"workspace": tmp_path / "workspace", "campaigns": [STAY], "timezone": ZONE}
    return Workspace(load_settings(conf | settings), spark=pytest.fail)


def test_purchases_are_conversions_for_the_sent_and_the_unsent_as_they_become_known(
    make_workspace, tmp_path
):
    header = "customer_id,timestamp,known_at,amount,category\n"
    (tmp_path / "cards-1.csv").write_text(
        header
        + "sent,2025-03-10 09:00,2025-03-10 09:00,50,7011\n"  # before the campaign began
        + "sent,2025-03-11 11:59,2025-03-11 11:59,50,7011\n"  # before the message
        + "sent,2025-03-11 18:00,2025-03-11 18:00,50,7011\n"
        + "sent,2025-03-11 19:00,2025-03-11 19:00,60,7011\n"  # the same day again
        + "held,2025-03-12 10:00,2025-03-12 10:00,50,7011\n"
        + "slow,2025-03-12 10:00,2025-03-14 00:00,50,7011\n"  # just too late for the 14th
        + "idle,2025-03-12 10:00,2025-03-12 10:00,-50,7011\n"  # a refund
        + "idle,2025-03-12 11:00,2025-03-12 11:00,50,5411\n"  # another theme
    )
    settings = {"transactions": tmp_path / "cards-*.csv", "campaigns": [STAY], "timezone": ZONE}
    workspace = make_workspace(**settings)
    ingest(workspace)
    publish(workspace, 11, "sent", "slow", "idle", "late")

    first = learn(workspace, march(14))
    as_first_learned = arms(workspace, 14)

    assert outcomes(workspace) == [
        ("held", "conversion", 12, None, 12),
        ("sent", "conversion", 11, None, 12),
        ("sent", "conversion", 11, "sent@11", 12),
        ("slow", "conversion", 12, "slow@11", 12),
    ]
    assert first.counts == {"sends": 4, "successes": 1}
    assert not learn(without_spark(tmp_path, **settings), march(14)).changed

    (tmp_path / "cards-2.csv").write_text(f"{header}late,2025-03-12 10:00,2025-03-16,50,7011\n")
    ingest(workspace)
    publish(workspace, 14, "newcomer")

    assert learn(workspace, march(17)).counts == {"sends": 5, "successes": 3}
    assert learn(workspace, march(14)).counts == first.counts
    assert arms(workspace, 14) == as_first_learned
    assert len(outcomes(workspace)) == 5


def test_late_repeated_and_unordered_reports_count_once_for_the_latest_send_in_the_window(
    make_workspace, tmp_path, monkeypatch
):
    monkeypatch.setattr(
        "themecast.steps.learning.learn.MAX_EXAMPLES", 3
    )  # the others are only counted
    (tmp_path / "sender-1.csv").write_text(
        HEADER
        + "twice,stay,Converted,2025-03-14 13:00,30\n"
        + "twice,STAY,Converted,2025-03-14 13:00,30\n"
        + "twice,stay,Clicked,2025-03-14 11:00,\n"  # just before the second send
        + "twice,stay,Opened,2025-03-14 11:00,\n"
        + "edge,stay,conversion,2025-03-15 11:59,\n"
        + "past,stay,conversion,2025-03-15 12:00,\n"  # four days to the minute
        + "dated,stay,delivery,2025-03-11,\n"  # with no time, on the day of the send
        + "typo,stya,click,2025-03-12 09:00,\n"
    )
    source = {"path": tmp_path / "sender-*.csv", "windows": {"stay": 4}}
    workspace = make_workspace(outcomes=source, campaigns=[STAY], timezone=ZONE)
    publish(workspace, 11, "twice", "edge", "past", "dated", "late")
    publish(workspace, 14, "twice")

    first = learn(workspace, march(17))

    assert outcomes(workspace) == [
        ("dated", "delivery", 11, "dated@11", None),
        ("edge", "conversion", 15, "edge@11", 12),
        ("past", "conversion", 15, None, 12),
        ("twice", "click", 14, "twice@11", None),
        ("twice", "conversion", 14, "twice@14", 30),
        ("typo", "click", 12, None, None),
    ]
    assert first.counts == {"sends": 6, "successes": 2}
    assert 0 < sum(arm["sends"] for arm in arms(workspace, 17) if arm["bandit"] == "slate") < 6
    assert "1 name no campaign of ours, so earn no credit: 'stya'" in first.lines[1]

    resent = "twice,stay,conversion,2025-03-14 13:00,30\ntwice,stay,conversion,2025-03-15 08:00,5\n"
    (tmp_path / "sender-2.csv").write_text(
        f"{HEADER}{resent}late,stay,conversion,2025-03-12 8:00,\n"
    )

    assert learn(workspace, march(17)).counts == first.counts  # a finished night is not rewritten
    assert learn(workspace, march(18)).counts == {"sends": 6, "successes": 3}
    assert len(outcomes(workspace)) == 8

    (tmp_path / "sender-3.csv").write_text(f"{HEADER}past,stay,bought,2025-03-12 08:00,\n")
    with pytest.raises(ThemecastError, match=r"sender-3.csv, line 2: .*outcomes.kinds.*'bought'"):
        learn(workspace, march(19))


def test_before_any_message_the_priors_are_stored_without_spark(tmp_path):
    past = [{"sends": 200, "conversions": 4}, {"channel": "sms", "sends": 200, "conversions": 40}]
    workspace = without_spark(tmp_path, outcomes=tmp_path / "none-yet", bandits={"past": past})

    result = learn(workspace, march(1))

    assert result.lines == ["No earlier messages to learn from."]
    assert sum(arm["share"] for arm in arms(workspace, 1) if arm["channel"] == "sms") > 0.95
    assert len(workspace.collect(LAG_CURVES)) == 3 * 11
    assert not workspace.exists(OUTCOMES)


def test_decide_takes_the_latest_bandits_up_to_its_day_with_the_arms_that_it_has(tmp_path):
    learn(without_spark(tmp_path), march(5))
    workspace = without_spark(
        tmp_path, channels=["sms", "post"], bandits={"slate": {"positions": 1}}
    )

    bandits, notes = bandits_for(workspace, march(6))

    assert [len(bandit.arms) for bandit in bandits.values()] == [6, 3]
    assert "last learned for 2025-03-05" in notes[0]
    assert not bandits_for(workspace, march(5))[1]
    earlier, notes = bandits_for(workspace, march(4))
    assert not notes and earlier["timing"].policy.scores.tolist() == [[0] * 6]


def test_once_messages_are_out_a_missing_file_or_column_is_refused_without_spark(tmp_path):
    workspace = without_spark(tmp_path, outcomes=tmp_path / "sender.csv")
    publish(workspace, 1, "someone")

    with pytest.raises(ThemecastError, match="no file to read"):
        check_reports(workspace, march(1) + timedelta(1))
    (tmp_path / "sender.csv").write_text("customer_id,kind,timestamp\na,click,2025-03-01\n")
    with pytest.raises(ThemecastError, match="campaign"):
        check_reports(workspace, march(2))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"outcomes": {"windows": {"stya": 3}}}, "Did you mean 'stay'"),
        ({"bandits": {"past": [{"channel": "fax", "sends": 9, "conversions": 1}]}}, "email, push"),
        ({"bandits": {"past": [{"sends": 9, "conversions": 10}]}}, "more `conversions`"),
        ({"bandits": {"slate": {"forbidden": [{"placement": "Home"}]}}}, "Did you mean 'home'"),
        ({"bandits": {"slate": {"forbidden": [{"position": 6}]}}}, "unknown position 6"),
        ({"bandits": {"slate": {"forbidden": [{}]}}}, "name a `campaign`"),
    ],
)
def test_settings_that_name_what_there_is_not_are_refused(settings, message):
    with pytest.raises(ThemecastError, match=message):
        check_names(load_settings({"workspace": "unused", "campaigns": [STAY], **settings}))
