"""Audiences in a night and in `check`, on seven customers whose purchases are written out."""

import shutil
from datetime import date, timedelta

import pytest

from themecast.config.settings import load_settings
from themecast.errors import ThemecastError
from themecast.steps.checks.check import check
from themecast.steps.decisions.decide import decide
from themecast.steps.decisions.explain import explain
from themecast.steps.nightly import predict
from themecast.steps.sources.ingest import ingest
from themecast.steps.upkeep.forget import forget
from themecast.tables.decisions import DECISIONS
from themecast.workspace import Workspace

DAY = date(2025, 3, 1)  # a Saturday
PURCHASES = [  # customer, theme, merchant, days before DAY, amount, days until it was known
    *(("001", "Tea", "POT", age, 5, 0) for age in (1, 40, 90)),
    *(("002", "Tea", "POT", age, 5, 0) for age in (2, 2, 2, 91)),
    ("003", "Tea", "URN", 400, 5, 0),
    ("004", "Tea", "URN", 401, 5, 0),
    ("005", "Tea", "POT", 3, -5, 0),
    ("006", "Tea", "POT", 1, 5, 1),
    *((f"00{n}", "Milk, Cream", "DAIRY", age, 2, 0) for n in range(1, 7) for age in range(1, 120)),
]
HOMES = "customer_id,home\n001,Renter\n002,Owner\n003,Renter\n004,Owner\n005,Owner\n007,Owner\n"
SHEET = """name,theme,merchant,value,audience,eligibility,weekdays
new,tea,,9,new,,
lapsed,Tea,,9,lapsed for 400 days,,
loyal,Tea,,9,loyal,,Sat
at-urn,"Milk, Cream",,9,bought urn in the last 400 days,,
new-to-pot,,Pot,9,new,home <> 'Renter' AND dayofmonth(as_of) = 1,
listed,Tea,,9,vip.csv,,
shared,Tea,,9,all.csv; bought Tea in the last 2 days,,
activate,none,,9,all.csv; new,,
empty,Tea,,9,empty.csv,home <> 'Lodger',
"""
AUDIENCES = {
    "new": {"005", "006", "007", "900"},
    "lapsed": {"004"},
    "loyal": {"001"},
    "at-urn": {"003"},
    "new-to-pot": {"004", "005", "007"},
    "listed": {"001", "003"},
    "shared": {"002"},
    "activate": {"007", "900"},
    "empty": set(),
}
FILES = {
    "homes.csv": HOMES,
    "plan.csv": SHEET,
    "vip.csv": "Customer ID\r\n1\r\n'003\r\n1\r\n",
    "all.csv": "customer_id,campaign\n002,Shared\n003,shared\n1,other\n7,activate\n900,activate\n",
    "empty.csv": "customer_id\n",
}


def write_bank(folder):
    lines = [
        f'{who},"{theme}",{shop},{DAY - timedelta(age)} 10:{n % 60:02},{amount},'
        f"{DAY - timedelta(age - late)} 12:00"
        for n, (who, theme, shop, age, amount, late) in enumerate(PURCHASES)
    ]
    header = "customer_id,category,merchant,timestamp,amount,known_at"
    for name, text in (FILES | {"cards.csv": "\n".join([header, *lines])}).items():
        (folder / name).write_text(text)
    return {
        "workspace": folder / "workspace",
        "transactions": folder / "cards.csv",
        "customers": {"path": folder / "homes.csv", "attributes": ["home"]},
        "themes": "as_given",
        "training": {"models": ["frequency"]},
        "consent": "everyone",
        "campaigns": folder / "plan.csv",
    }


@pytest.fixture(scope="module")
def scored(spark, tmp_path_factory):
    conf = write_bank(tmp_path_factory.mktemp("bank"))
    workspace = Workspace(load_settings(conf), spark)
    ingest(workspace)
    predict(workspace, DAY)
    return conf


def listing(folder):
    return {path: path.stat().st_mtime_ns for path in [folder, *folder.rglob("*")]}


def sizes(result):
    return {row["campaign"]: row["audience"] for row in result.details["audiences"]}


@pytest.mark.slow
def test_each_audience_is_who_it_says_and_explain_names_it(scored, spark, tmp_path):
    shutil.copytree(scored["workspace"], tmp_path / "workspace")
    workspace = Workspace(load_settings(scored | {"workspace": tmp_path / "workspace"}), spark)

    summary = str(decide(workspace, DAY))

    why = {who: explain(workspace, DAY, who) for who in [*(f"00{n}" for n in range(1, 8)), "900"]}
    assert {
        name: {who for who in why if why[who].details["campaigns"][name]["reason"] != "eligibility"}
        for name in AUDIENCES
    } == AUDIENCES
    assert "(lapsed for 400 days)" in str(why["001"])
    assert "empty: 0 sent; nobody is in its audience (listed in empty.csv; home" in summary
    assert "ALERT: empty: its audience empty.csv has no rows" in summary
    assert "compares `home` with 'Lodger', which no customer has" in summary


@pytest.mark.thorough
def test_a_forgotten_customer_who_is_still_listed_does_not_come_back(scored, spark, tmp_path):
    shutil.copytree(scored["workspace"], tmp_path / "workspace")
    workspace = Workspace(load_settings(scored | {"workspace": tmp_path / "workspace"}), spark)
    decide(workspace, DAY)

    forget(workspace, ["900"])
    decide(workspace, DAY, replace=True, unsent=True)

    assert len(workspace.collect(DECISIONS)) == 7


@pytest.mark.slow
def test_check_counts_the_same_audiences_and_writes_nothing(scored, spark):
    before = listing(scored["workspace"])

    result = check(scored, spark=spark)

    assert sizes(result) == {name: len(members) for name, members in AUDIENCES.items()}
    assert {(o["campaign"], o["other"]): o["customers"] for o in result.details["overlaps"]} == {
        (one, other): len(AUDIENCES[one] & AUDIENCES[other])
        for one in AUDIENCES
        for other in AUDIENCES
        if one != other and AUDIENCES[one] & AUDIENCES[other]
    }
    assert listing(scored["workspace"]) == before


@pytest.mark.thorough
def test_check_counts_a_day_without_features_as_it_was_known(scored, spark):
    before = listing(scored["workspace"])

    result = check(scored, DAY + timedelta(1), spark)

    assert [sizes(result)[name] for name in ("new", "lapsed", "loyal", "new-to-pot")] == [
        3,
        2,
        0,
        0,
    ]
    assert listing(scored["workspace"]) == before


@pytest.mark.thorough
def test_check_lists_every_mistake_before_the_first_night(spark, tmp_path):
    conf = write_bank(tmp_path) | {"holdout": 7, "suppression": tmp_path / "gone.csv"}
    (tmp_path / "plan.csv").write_text(
        "name,theme,value,audience,eligibility\n"
        "a,Taa,much,,home <> 'renter'\n"
        "b,Tea,1,lost.csv,\n"
        "c,Tea,1,bought Mlik Cream in the last 3 days,\n"
        "d,Tea,1,,hom = 'Owner'\n"
        "e,Tea,1,,home > 5\n"
        "f,Tea,1,loyal,\n"
    )
    before = listing(tmp_path)

    with pytest.raises(ThemecastError) as raised:
        check(conf, DAY, spark)

    expected = [
        "holdout",
        "line 2: value",
        "gone.csv",
        "line 2: campaign 'a' names the theme 'Taa'",
        "line 3: campaign 'b': its `audience` cannot be read",
        "line 4: campaign 'c': its `audience` names the theme 'Mlik Cream'",
        "line 5: campaign 'd': its eligibility, `hom = 'Owner'`",
        "line 2: campaign 'a': its eligibility compares `home` with 'renter'",
        "`home` is text",
    ]
    mistakes = raised.value.result.details["mistakes"]
    assert len(mistakes) == len(expected)
    assert all(words in mistake for words, mistake in zip(expected, mistakes, strict=True))
    assert sizes(raised.value.result) == {"f": 1}
    assert listing(tmp_path) == before


def test_check_needs_no_spark_to_list_mistakes_where_the_data_cannot_be_read(tmp_path):
    (tmp_path / "bank.yaml").write_text(
        "workspace: w\ntimezone: Mars\nconsent: no.csv\ncaps: {per_dya: 1}\ncampaigns:\n"
        "  - {name: a, theme: Hotels, value: x, channels: emial}\n"
        "  - {name: b, theme: Hotels, value: 1, audience: b.csv}\n"
    )

    with pytest.raises(ThemecastError) as raised:
        check(tmp_path / "bank.yaml", spark=pytest.fail)

    for words in ("line 2: timezone", "'per_dya'", "line 6", "'emial'", "no.csv", "b.csv"):
        assert words in str(raised.value)
    assert [path.name for path in tmp_path.iterdir()] == ["bank.yaml"]
