"""A day's earlier messages count when it is planned again; and `decide` checks as a night does."""

import shutil
from collections import Counter
from dataclasses import replace
from datetime import timedelta

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.allocation.world import random_night
from tests.readers import assert_other_readers_agree
from themecast import simulation
from themecast.allocation.rules.audit import check_customers
from themecast.allocation.spark.planning import plan_here
from themecast.config.settings import load_settings
from themecast.errors import ThemecastError, TryLaterError
from themecast.steps.decisions.decide import decide
from themecast.steps.delivery.deliver import deliver
from themecast.steps.features.features import features
from themecast.steps.models.score import score
from themecast.steps.nightly import nightly
from themecast.tables.decisions import CAMPAIGNS, MESSAGES
from themecast.tables.delivery import REPLACED_MESSAGES
from themecast.workspace import Workspace

BANK = simulation.Bank(customers=100, days=90, rows_per_customer=40)
DAY = BANK.end
OLD = [
    {"name": "dine", "theme": "Restaurants", "value": 5},
    {"name": "shop", "theme": "Groceries", "value": 5, "cost": 0.1, "budget": 3, "end": DAY},
]
NEW = [{"name": name, "theme": name, "value": 5000} for name in ("Fuel", "Hotels")]


def with_today(facts, messages):
    """These messages as the day's earlier ones."""
    rows = facts.to_pylist()
    for row in rows:
        row["history"] = [sent for sent in row["history"] if sent["days"]] + [
            {"campaign": m["campaign"], "channel": m["channel"], "days": 0}
            for m in messages
            if m["customer_id"] == row["customer_id"]
        ]
    return pa.Table.from_pylist(rows, facts.schema)


@given(st.integers(0, 10**6))
def test_old_and_new_plans_together_keep_every_rule_for_each_customer(seed):
    book, facts = random_night(seed, 30, exploration=0.2)
    old = plan_here(with_today(facts, []), book, "old").messages
    values = [c.model_copy(update={"value": 21 - c.value}) for c in book.campaigns]
    book = replace(book, campaigns=tuple(values), replacing=frozenset())

    new = plan_here(with_today(facts, old.to_pylist()), book, "new")

    ordered = facts.take(pc.index_in(new.decisions["customer_id"], facts["customer_id"]))
    for first, second in [(old, new.messages), (new.messages, old)]:  # either version went out
        is_other = pc.invert(pc.is_in(second["message_id"], first["message_id"]))
        both = pa.concat_tables([first, second.filter(is_other)])
        assert set(check_customers(both, new.decisions, ordered, book)) <= {"cost"}


@pytest.fixture(scope="module")
def first_night(spark, tmp_path_factory):
    folder = tmp_path_factory.mktemp("bank")
    pq.write_table(simulation.transactions(BANK), folder / "cards.parquet")
    conf = {
        "workspace": folder / "workspace",
        "transactions": folder / "cards.parquet",
        "training": {"models": ["frequency"]},
        "report": {"nightly": False},
        "sensitive_themes": "allow",
        "consent": "everyone",
        "campaigns": OLD,
    }
    nightly(Workspace(load_settings(conf), spark), DAY)
    return conf


@pytest.fixture
def bank(first_night, make_workspace, tmp_path):
    shutil.copytree(first_night["workspace"], tmp_path / "workspace")
    here = {"workspace": tmp_path / "workspace"}
    return lambda **settings: make_workspace(**first_night | here | settings)


def pairs(workspace, table=MESSAGES):
    return {(m["customer_id"], m["campaign"]) for m in workspace.collect(table).to_pylist()}


@pytest.mark.thorough
def test_replaced_messages_count_until_the_user_says_that_none_was_sent(bank):
    old, workspace = pairs(bank()), bank(campaigns=OLD + NEW)

    what_if = decide(workspace, DAY, dry_run=True)
    preview = decide(workspace, DAY, dry_run=True, replace=True)
    result = decide(workspace, DAY, replace=True)

    new = pairs(workspace)
    assert max(Counter(who for who, _ in old | new).values()) == 2 and new - old
    assert sum(name == "shop" for _, name in old | new) == 30
    assert old - new <= pairs(workspace, REPLACED_MESSAGES) <= old
    assert result.details == preview.details and "would be blocked" in str(what_if)
    assert_other_readers_agree(workspace.spark, workspace.folder, "replace")

    freed = decide(workspace, DAY, replace=True, unsent=True)

    assert f"{len(pairs(workspace) - new)} messages are blocked" in str(result)
    assert freed.details["sent"] == what_if.details["sent"]
    assert not workspace.has_rows(REPLACED_MESSAGES)


@pytest.mark.thorough
def test_what_deliver_has_not_handed_over_blocks_nothing(bank, tmp_path):
    deliver(bank(), DAY, out=tmp_path / "out", until="06:00")

    result = decide(bank(campaigns=OLD + NEW), DAY, replace=True)

    assert "blocked" not in str(result) and not bank().has_rows(REPLACED_MESSAGES)
    assert result.details["sent"]["Fuel"] > 60


@pytest.mark.thorough
def test_an_unchanged_plan_leaves_messages_alone_so_that_a_stream_goes_on(bank):
    workspace = bank()
    versions = workspace.version(MESSAGES), workspace.version(CAMPAIGNS)

    decide(workspace, DAY, replace=True)

    assert workspace.version(MESSAGES) == versions[0] and workspace.version(CAMPAIGNS) > versions[1]


@pytest.mark.thorough
def test_decide_refuses_what_a_night_would(bank):
    for settings, fault in [
        ({"timezone": "Asia/Tokyo"}, "were read in the time zone UTC"),
        ({"sensitive_themes": "exclude"}, "were built with other settings"),
        ({"themes": "as_given"}, "by other rules"),
        ({"models": {"window_days": 3}}, "no longer fits"),
    ]:
        with pytest.raises(ThemecastError, match=fault):
            decide(bank(**settings), DAY, replace=True)
    late = DAY + timedelta(9)
    features(bank(), late)
    score(bank(), late)

    with pytest.raises(TryLaterError, match="looks stale"):
        decide(bank(), late)
    assert "8 nights were missed" in str(decide(bank(), late, allow_stale=True))
