"""`learn` credits outcomes to a few messages that the tests publish themselves."""

from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from themecast.config.campaigns import Campaign
from themecast.config.settings import load_settings
from themecast.errors import ThemecastError
from themecast.runtime.runs import Run
from themecast.steps.base import StepResult, step
from themecast.steps.learning.learn import check_names
from themecast.steps.learning.learn_outcomes import check_reports, load_reports, update_outcomes
from themecast.steps.learning.records import LearnRecord
from themecast.steps.sources.ingest import ingest
from themecast.tables.decisions import CAMPAIGNS, MESSAGES
from themecast.tables.delivery import WITHHELD_MESSAGES
from themecast.tables.outcomes import OUTCOMES, REPORTED_OUTCOMES
from themecast.workspace import Workspace

ZONE = "America/Chicago"
STAY = {"name": "stay", "theme": "Hotels", "value": 12}
HEADER = "Customer ID,Campaign,Event,Timestamp,Value\n"


def march(day):
    return date(2025, 3, day)


@step("learn")
def learn(workspace, as_of):
    """The part of `learn` that keeps `outcomes`."""
    lines = load_reports(workspace) if workspace.conf.outcomes.is_reported else []
    record = LearnRecord(cache_key="", progress=update_outcomes(workspace, as_of))
    return StepResult(lines, {}, record.details())


def publish(workspace, day, *customers):
    """As `decide` does: these customers get the campaign by email at noon."""
    noon = datetime(2025, 3, day, 12, tzinfo=ZoneInfo(ZONE))
    same = {"campaign": "stay", "channel": "email", "send_window": "afternoon", "send_at": noon}
    slot = {"placement": "home", "position": 2, "score": 0.5}
    sent = [{"customer_id": c, "message_id": f"{c}@{day}", **same, **slot} for c in customers]
    rules = {"rules": Campaign(**STAY).model_dump_json(), "status": "running", "sent": len(sent)}
    campaigns = CAMPAIGNS.rows([{"campaign": "stay", "theme": "Hotels", **rules}])
    for table, rows in ((CAMPAIGNS, campaigns), (MESSAGES, MESSAGES.rows(sent))):
        workspace.replace_day(table, march(day), rows)
    workspace.runs.record(Run("decide", march(day), datetime.now(UTC), 0, {}, {}, {}, [], {}))


def outcomes(workspace):
    """Customer, kind, day of March, message and value."""
    rows = workspace.collect(OUTCOMES).sort_by("timestamp").sort_by("customer_id").to_pylist()
    return [(r["customer_id"], r["kind"], r["day"].day, r["message_id"], r["value"]) for r in rows]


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

    learn(workspace, march(14))

    assert outcomes(workspace) == [
        ("held", "conversion", 12, None, 12),
        ("sent", "conversion", 11, None, 12),
        ("sent", "conversion", 11, "sent@11", 12),
        ("slow", "conversion", 12, "slow@11", 12),
    ]
    learn(without_spark(tmp_path, **settings), march(14))

    (tmp_path / "cards-2.csv").write_text(f"{header}late,2025-03-12 10:00,2025-03-16,50,7011\n")
    ingest(workspace)
    publish(workspace, 14, "newcomer")

    learn(workspace, march(17))

    assert len(outcomes(workspace)) == 5
    assert ("late", "conversion", 12, "late@11", 12) in outcomes(workspace)


def test_late_repeated_and_unordered_reports_count_once_for_the_latest_send_in_the_window(
    make_workspace, tmp_path
):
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
    assert "1 name no campaign of ours, so earn no credit: 'stya'" in first.lines[1]

    resent = "twice,stay,conversion,2025-03-14 13:00,30\ntwice,stay,conversion,2025-03-15 08:00,5\n"
    (tmp_path / "sender-2.csv").write_text(
        f"{HEADER}{resent}late,stay,conversion,2025-03-12 8:00,\n"
    )

    learn(workspace, march(18))

    assert len(outcomes(workspace)) == 8
    assert ("late", "conversion", 12, "late@11", 12) in outcomes(workspace)

    (tmp_path / "sender-3.csv").write_text(f"{HEADER}past,stay,click,yesterday,\n")
    with pytest.raises(ThemecastError, match=r"sender-3.csv, line 2: timestamp .*'yesterday'"):
        learn(workspace, march(19))


def test_a_message_that_bounced_or_was_withheld_earns_no_credit(make_workspace, tmp_path):
    header = "customer_id,message_id,campaign,kind,timestamp\n"
    everyone = ["gone", "early", "retried", "late", "withheld", "named"]
    bought = "".join(f"{c},,stay,conversion,2025-03-12 10:00\n" for c in everyone[:-1])
    (tmp_path / "sender-1.csv").write_text(
        f"{header}{bought}"
        "gone,,,hard_bounce,2025-03-11 12:01\n"  # with no campaign
        "early,theirs-1,stay,dropped,2025-03-11 08:00\n"  # sent before its time
        "retried,,stay,soft bounce,2025-03-11 12:01\n"
        "retried,,stay,delivered,2025-03-11 14:00\n"
        ",named@11,,conversion,2025-03-13 13:00\n"  # though a later message went out
        ",theirs-2,,click,2025-03-13 13:00\n"
    )
    workspace = make_workspace(outcomes=tmp_path / "sender-*.csv", campaigns=[STAY], timezone=ZONE)
    publish(workspace, 11, *everyone)
    publish(workspace, 13, "named")

    def credited(kind):
        return sorted(row[3] for row in outcomes(workspace) if row[1] == kind and row[3])

    assert "1 name no recent message or customer" in str(learn(workspace, march(15)))
    assert credited("bounce") == ["early@11", "gone@11"]
    assert credited("conversion") == ["late@11", "named@11", "retried@11", "withheld@11"]

    (tmp_path / "sender-2.csv").write_text(f"{header}late,,stay,bounce,2025-03-15 09:00\n")
    learn(workspace, march(16))

    assert credited("conversion") == ["named@11", "retried@11", "withheld@11"]

    withheld = workspace.collect(MESSAGES, customer_id="withheld").to_pylist()
    workspace.append(WITHHELD_MESSAGES, WITHHELD_MESSAGES.rows(withheld))
    workspace.runs.record(Run("deliver", march(11), datetime.now(UTC), 0, {}, {}, {}, [], {}))
    learn(workspace, march(16))

    assert credited("conversion") == ["named@11", "retried@11"]


def test_unknown_kinds_and_empty_files_are_named_once_and_stop_no_night(make_workspace, tmp_path):
    rows = "a,stay,Snoozed,2025-03-12,\nb,stay,,2025-03-12,\nc,stay,Open,2025-03-12,\n"
    files = {"full": HEADER + rows, "bare": HEADER, "nothing": "", "blank": "\ufeff\r\n"}
    for name, text in files.items():
        (tmp_path / f"sender-{name}.csv").write_text(text)
    workspace = make_workspace(outcomes=tmp_path / "sender-*.csv", campaigns=[STAY], timezone=ZONE)
    publish(workspace, 11, "a")

    check_reports(workspace, march(13))
    said = str(learn(workspace, march(13)))

    assert "unknown kinds: '(blank)' (1), 'Snoozed' (1)" in said and "not used: 'Open' (1)" in said
    assert "3 empty files of outcomes: sender-bare.csv, sender-blank.csv, sender-nothing" in said
    assert not workspace.has_rows(REPORTED_OUTCOMES)
    assert not learn(workspace, march(13)).lines


def test_once_messages_are_out_a_missing_file_or_column_is_refused_without_spark(tmp_path):
    workspace = without_spark(tmp_path, outcomes=tmp_path / "sender.csv")
    publish(workspace, 1, "someone")

    with pytest.raises(ThemecastError, match="no file to read"):
        check_reports(workspace, march(1) + timedelta(1))
    (tmp_path / "sender.csv").write_text("customer_id,campaign,timestamp\na,stay,2025-03-01\n")
    with pytest.raises(ThemecastError, match=r"no column 'kind'.*kind_by_file"):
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
