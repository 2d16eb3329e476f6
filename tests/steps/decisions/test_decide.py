"""`decide` and `explain` on a small simulated bank that has been scored for three days."""

import json
import shutil
from collections import Counter
from datetime import timedelta

import pyarrow.parquet as pq
import pytest

from themecast import simulation
from themecast.config.settings import load_settings
from themecast.errors import ThemecastError
from themecast.steps.decisions.decide import check_settings, decide
from themecast.steps.decisions.explain import explain
from themecast.steps.features.features import features
from themecast.steps.models.score import score
from themecast.steps.models.train import train
from themecast.steps.sources.freshness import check_feed
from themecast.steps.sources.ingest import ingest
from themecast.tables.decisions import CAMPAIGNS, DECISIONS, MESSAGES
from themecast.tables.outcomes import OUTCOMES
from themecast.workspace import Workspace

BANK = simulation.Bank(customers=250, days=100, rows_per_customer=40)
FIRST, SECOND, THIRD = DAYS = [BANK.end - timedelta(n) for n in (2, 1, 0)]
STAY = {"name": "stay", "theme": "hotels", "value": 40, "quota": 30}
DINE = {"name": "dine", "theme": "Restaurants", "value": 5, "quota": 100}
SHOP = {"name": "shop", "theme": "Groceries", "value": 2}
PLAIN = {"holdout": 0, "exploration": 0}


@pytest.fixture(scope="module")
def scored(spark, tmp_path_factory):
    folder = tmp_path_factory.mktemp("bank")
    pq.write_table(simulation.transactions(BANK), folder / "cards.parquet")
    pq.write_table(simulation.customers(BANK), folder / "customers.parquet")
    conf = {
        "workspace": folder / "workspace",
        "transactions": folder / "cards.parquet",
        "customers": folder / "customers.parquet",
        "training": {"models": ["frequency"]},
        "consent": "everyone",
        "campaigns": [STAY, DINE, SHOP],
    }
    workspace = Workspace(load_settings(conf), spark)
    ingest(workspace)
    check_feed(workspace, FIRST)
    train(workspace, FIRST)
    for day in DAYS:
        features(workspace, day)
        score(workspace, day)
    return conf


@pytest.fixture
def bank(scored, make_workspace, tmp_path):
    """Opens this test's own copy of the scored workspace."""
    shutil.copytree(scored["workspace"], tmp_path / "workspace")
    return lambda **settings: make_workspace(
        **scored | {"workspace": tmp_path / "workspace"} | settings
    )


def rows(workspace, table, **equal):
    return sorted(workspace.collect(table, **equal).to_pylist(), key=str)


def pairs(workspace, day):
    return {(m["customer_id"], m["campaign"]) for m in rows(workspace, MESSAGES, as_of=day)}


def logged(workspace, day):
    return {
        (d["customer_id"], c) for d in rows(workspace, DECISIONS, as_of=day) for c in d["bundle"]
    }


def files(workspace):
    return {path for path in workspace.folder.rglob("*") if path.is_file()}


def test_a_published_day_is_frozen_until_it_is_replaced(bank):
    workspace = bank()
    first = decide(workspace, FIRST)
    written, sent = files(workspace), pairs(workspace, FIRST)
    smaller = bank(campaigns=[STAY | {"quota": 10}, DINE, SHOP])

    assert sent == logged(workspace, FIRST)
    assert first.counts["messages"] == len(sent)
    assert max(Counter(customer for customer, _ in sent).values()) == 2
    assert decide(workspace, FIRST).lines == first.lines
    assert "--replace" in decide(smaller, FIRST).lines[-1]
    dry = decide(smaller, FIRST, dry_run=True)
    assert any("stay: 30 -> 10 messages" in line for line in dry.lines)
    assert files(workspace) == written

    replaced = decide(smaller, FIRST, replace=True, unsent=True)
    assert replaced.details | {"notes": []} == dry.details | {"notes": []}
    assert sum(name == "stay" for _, name in pairs(smaller, FIRST)) == 10
    assert pairs(smaller, FIRST) == logged(smaller, FIRST)


def test_a_day_whose_messages_are_out_but_unrecorded_is_not_decided_again(bank):
    workspace = bank()
    result = decide.__wrapped__(workspace, FIRST)
    version = workspace.version(MESSAGES)

    assert decide(bank(campaigns=[SHOP]), FIRST).lines[:-1] == result.lines
    assert workspace.version(MESSAGES) == version
    workspace.runs.refresh()
    assert workspace.runs.latest("decide", FIRST).counts == result.counts


def test_a_day_with_no_messages_is_frozen_too_and_names_what_was_paused(bank):
    paused = bank(campaigns=[SHOP | {"minimum": 300}], **PLAIN)

    result = decide(paused, FIRST)

    assert paused.runs.latest("decide", FIRST).details["paused"] == {"shop": 50}
    assert paused.exists(MESSAGES)
    assert decide(bank(), FIRST).counts == result.counts
    assert result.counts["messages"] == 0


def test_an_earlier_day_decided_late_keeps_caps_cool_downs_and_the_budget(bank):
    paced = DINE | {"cost": 0.01, "budget": 0.9, "end": THIRD}
    workspace = bank(campaigns=[STAY, paced, SHOP | {"quota": 100}], caps={"per_week": 2})

    for day in (SECOND, THIRD, FIRST):
        decide(workspace, day)

    sent = [pair for day in DAYS for pair in pairs(workspace, day)]
    assert pairs(workspace, FIRST)
    assert len(set(sent)) == len(sent)
    assert max(Counter(customer for customer, _ in sent).values()) == 2
    assert [
        row["sent"]
        for day in DAYS
        for row in rows(workspace, CAMPAIGNS, as_of=day, campaign="dine")
    ] == [0, 45, 45]


def test_lists_conditions_and_conversions_close_campaigns_and_explain_says_why(bank, tmp_path):
    people = simulation.customers(BANK).to_pylist()
    ids = [person["customer_id"] for person in people]
    yes = "".join(f"{customer},yes,no\n" for customer in ids[1:])
    (tmp_path / "consent.csv").write_text(f"Customer ID,SMS,Email\n{yes}")
    stops = f"{ids[1]},*\n{ids[2]},Shop; ended\n{ids[4]},mailer\n"
    (tmp_path / "stop.csv").write_text(f"customer_id,campaign\n{stops}")
    stop = {"path": tmp_path / "stop.csv", "other_campaigns": "mailer"}
    older = DINE | {
        "quota": None,
        "eligibility": f"age >= 50 AND count_30d['HOTELS'] >= 0 AND as_of = DATE'{FIRST}'",
    }
    lists = {"consent": tmp_path / "consent.csv", "suppression": stop}
    workspace = bank(campaigns=[older, SHOP], **lists, **PLAIN)
    start = workspace.start_of(FIRST)
    outcomes = [
        {
            "customer_id": customer,
            "campaign": "shop",
            "kind": kind,
            "timestamp": start - timedelta(3),
            "known_at": start - timedelta(seconds=early),
        }
        for customer, kind, early in [
            (ids[3], "conversion", 1),
            (ids[4], "conversion", 0),
            (ids[5], "click", 1),
        ]
    ]
    workspace.append(OUTCOMES, OUTCOMES.rows(outcomes))
    cooling = [
        {"as_of": FIRST - timedelta(days), "customer_id": ids[at], "campaign": "shop"}
        for at, days in ((5, 8), (6, 7))
    ]
    workspace.append(MESSAGES, MESSAGES.rows(row | {"channel": "sms"} for row in cooling))
    earlier = [
        {"as_of": FIRST - timedelta(9), "campaign": name, "rules": json.dumps({"name": name})}
        for name in ("ended", "dine", "shop")
    ]
    workspace.append(CAMPAIGNS, CAMPAIGNS.rows(earlier))
    with pytest.raises(ThemecastError, match=r"no campaign 'ended'.*renamed"):  # it may be `stay`
        decide(bank(suppression=stop), FIRST)

    decide(workspace, FIRST)

    why = [explain(workspace, FIRST, customer) for customer in ids[:7]]
    reasons = [result.details["campaigns"]["shop"]["reason"] for result in why]
    assert reasons[:4] == ["consent", "suppression", "suppression", "converted"]
    assert reasons[4:] == ["sent", "sent", "cooldown"]
    assert "shop: sent by sms at" in why[4].lines[2]
    diners = {customer for customer, name in pairs(workspace, FIRST) if name == "dine"}
    assert diners == {person["customer_id"] for person in people[2:] if person["age"] >= 50}
    with pytest.raises(ThemecastError, match="'nobody' was not scored"):
        explain(workspace, FIRST, "nobody")
    with pytest.raises(ThemecastError, match="has not been decided"):
        explain(workspace, SECOND, ids[0])


@pytest.mark.parametrize(
    ("condition", "cause"),
    [
        ("age >", "PARSE_SYNTAX_ERROR"),
        ("segmnt = 'a'", "Did you mean 'segment'"),
        ("age + 1", "not a boolean"),
        ("segment > 5", "fails for some customers"),
        ("count_30d['Hotles'] = 0", "Did you mean 'Hotels'"),
    ],
)
def test_a_bad_condition_names_its_campaign_and_writes_nothing(bank, condition, cause):
    workspace = bank(
        campaigns=[DINE | {"eligibility": "age > 1"}, SHOP | {"eligibility": condition}]
    )
    before = files(workspace)

    with pytest.raises(ThemecastError, match=f"Campaign 'shop'.*{cause}"):
        decide(workspace, FIRST)

    assert files(workspace) == before


def test_the_bandits_context_is_read_from_the_features_and_logged(bank):
    people = {person["customer_id"]: person for person in simulation.customers(BANK).to_pylist()}
    student = "segment = 'student'"
    workspace = bank(bandits={"context": ["age", student, "count_30d['Hotels']"]})
    for wrong, cause in {"agge": "Did you mean 'age'", "segment": "is not a number"}.items():
        with pytest.raises(ThemecastError, match=cause):
            decide(bank(bandits={"context": [wrong]}), FIRST)

    decide(workspace, FIRST)

    reached = [row for row in rows(workspace, DECISIONS) if row["bundle"]]
    assert reached
    for row in reached:
        known, person = dict(row["context"]), people[row["customer_id"]]
        assert (known["age"], known[student]) == (person["age"], person["segment"] == "student")
        assert known["count_30d['Hotels']"] >= 0


def test_through_spark_the_plan_is_as_good_and_the_partitioning_changes_nothing(bank, spark):
    notice = {"name": "notice", "mandatory": True, "quota": 20}
    campaigns = [STAY, DINE, SHOP | {"minimum": 200}, notice]
    here = decide(bank(campaigns=campaigns), FIRST)
    workspace, tables = bank(campaigns=campaigns, allocation={"core_size": 100}), []

    for partitions in (7, 2):
        spark.conf.set("spark.sql.shuffle.partitions", partitions)
        result = decide(workspace, FIRST, replace=True, unsent=True)
        tables.append([rows(workspace, table) for table in (MESSAGES, DECISIONS, CAMPAIGNS)])

    assert tables[0] == tables[1]
    assert pairs(workspace, FIRST) == logged(workspace, FIRST)
    assert result.counts["holdout"] == here.counts["holdout"]
    assert result.details["optimal_value"] == pytest.approx(here.details["optimal_value"], rel=1e-3)


def test_through_spark_a_budget_covers_offers_and_channels_and_explain_gives_the_money(bank):
    offers = ["plain", {"name": "gift", "reward": 0.5}]
    stay = STAY | {"quota": None, "value": 400, "offers": offers, "budget": 2, "end": FIRST}
    channels = {"email": {"cost": 0.02}, "sms": {"cost": 0.05, "carousel": False}}
    settings = {"currency": "EUR", "channels": channels, "allocation": {"core_size": 100}}
    workspace = bank(campaigns=[stay, SHOP | {"weekdays": f"{THIRD:%A}"}], **settings)

    decide(workspace, FIRST)

    sent = rows(workspace, MESSAGES)
    assert 1.6 < sum(message["cost"] + message["reward"] for message in sent) <= 2
    assert all(bool(m["placement"]) == (m["channel"] == "email") for m in sent)
    _, why_stay, why_shop = explain(workspace, FIRST, sent[0]["customer_id"]).lines
    assert f"with the offer {sent[0]['offer']}" in why_stay
    assert f"cost {sent[0]['cost']:.4f} EUR" in why_stay
    assert f"({THIRD:%A}, in the customer's time zone)" in why_shop


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"consent": None}, "do not say who has consented"),
        ({"consent": "absent.csv"}, "no file to read at .*absent.csv"),
        ({"suppression": "absent.csv"}, "no file to read at .*absent.csv"),
        ({"campaigns": []}, "no campaigns"),
        ({"campaigns": "absent.xlsx"}, "no file to read at .*absent.xlsx"),
        ({"campaigns": [STAY | {"theme": "Hotles"}]}, "'stay'.*Did you mean 'Hotels'"),
        ({"campaigns": [STAY | {"theme": "pharmacies"}]}, r"sensitive_themes: \[health\]"),
        ({"quiet_hours": "07:00-22:00"}, "no whole half hour"),
    ],
)
def test_bad_settings_are_refused_without_spark(settings, message):
    conf = {"workspace": "unused", "consent": "everyone", "campaigns": [STAY]}

    with pytest.raises(ThemecastError, match=message):
        check_settings(load_settings(conf | settings))
