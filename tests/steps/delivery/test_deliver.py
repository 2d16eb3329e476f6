"""`deliver` on days that were planned on the driver."""

import json
from contextlib import suppress
from datetime import timedelta
from decimal import Decimal

import pytest
from deltalake import DeltaTable
from fsspec.implementations.local import LocalFileSystem

from tests.allocation.world import DAY, campaign, night, rulebook
from tests.readers import assert_other_readers_agree
from tests.steps.delivery.sender import take
from tests.trust.faults import Killed, cut_and_resume
from themecast.allocation.summary import campaign_rows
from themecast.config.settings import load_settings
from themecast.errors import ThemecastError
from themecast.steps.decisions.decide_record import publish
from themecast.steps.decisions.decide_spend import spent
from themecast.steps.delivery.columns import sender_columns
from themecast.steps.delivery.deliver import deliver
from themecast.steps.history.sent import sent_messages, unsent
from themecast.tables.decisions import MESSAGES
from themecast.tables.delivery import DELIVERIES, WITHHELD_MESSAGES
from themecast.workspace import Workspace

NEXT = DAY + timedelta(1)
TEMPLATE = 'T, "17"\nü'
STAY = campaign("stay", theme="Hotels", cost=1, budget=100, end=NEXT, fields={"template": TEMPLATE})
DINE = campaign("dine", theme="Restaurants")
EVERYONE = [f"c{n}" for n in range(8)]


@pytest.fixture
def bank(make_workspace, tmp_path):
    """Opens a workspace in which each of eight customers has both campaigns' messages."""

    def opened(**settings):
        plain = {"consent": "everyone", "campaigns": [STAY, DINE], "timezone": "Europe/Berlin"}
        workspace = make_workspace(**plain | settings)
        if not workspace.exists(MESSAGES):
            plan(workspace, [STAY, DINE])
        return workspace

    return opened


def plan(workspace, campaigns, customers=8):
    book = rulebook(campaigns, timezone="Europe/Berlin")
    planned = night(book, [[0.5] * len(campaigns)] * customers)
    publish(workspace, DAY, planned, campaign_rows(planned.night, planned.totals, "test", []))


def ids(rows):
    return sorted(row["message_id"] for row in rows)


def stored(workspace, table):
    return workspace.collect(table).to_pylist()


def test_it_withholds_what_is_now_forbidden_and_hands_the_rest_over_once(bank, tmp_path):
    answers = dict.fromkeys(EVERYONE[1:], "yes") | {"c1": "no"}
    lines = [f"{who},{answer}" for who, answer in answers.items()]
    (tmp_path / "consent.csv").write_text("\n".join(["customer_id,consent", *lines]) + "\n")
    (tmp_path / "stop.csv").write_text("customer_id,campaign\nC2,all\nc3,stay\n")
    renamed = STAY | {"name": "rest", "formerly": "stay"}
    workspace = bank(
        consent=tmp_path / "consent.csv",
        suppression=tmp_path / "stop.csv",
        campaigns=[renamed, DINE],
        deliver={"rows_per_file": 2},
    )
    planned = {m["message_id"]: m for m in stored(workspace, MESSAGES)}

    early = deliver(workspace, DAY, out=tmp_path / "out", until="14:00")
    first = take(tmp_path / "out")
    late = deliver(workspace, DAY, out=tmp_path / "out")
    second = take(tmp_path / "out")

    assert max(row["send_at"] for row in first) <= "2025-03-10T14:00:00+01:00"
    assert min(row["send_at"] for row in second) > "2025-03-10T14:00:00+01:00"
    assert sorted((row["customer_id"], row["campaign"]) for row in first + second) == [
        ("c3", "dine"),
        *((who, name) for who in EVERYONE[4:] for name in ("dine", "stay")),
    ]
    for row in first + second:
        assert row["channel"] == planned[row["message_id"]]["channel"]
        assert row["template"] == (TEMPLATE if row["campaign"] == "stay" else "")
    assert ids(stored(workspace, DELIVERIES)) == ids(first + second)
    assert {(m["customer_id"], m["reason"]) for m in stored(workspace, WITHHELD_MESSAGES)} == {
        *(("c0", "consent"), ("c1", "consent"), ("c2", "suppression"), ("c3", "suppression"))
    }
    assert early.counts["withheld"] + late.counts["withheld"] == unsent(workspace).count() == 7
    assert ids(sent_messages(workspace).collect()) == ids(first + second)
    assert spent(workspace, rulebook([renamed], NEXT)) == {"rest": Decimal(4)}
    again = deliver(Workspace(workspace.conf, pytest.fail), DAY, out=tmp_path / "elsewhere")
    assert not again.changed and not [*(tmp_path / "out").iterdir()]


def test_users_name_the_columns_and_pass_their_own_through(bank, tmp_path):
    rows = [f"{who},00{who[1]},2020-01-01" for who in EVERYONE[1:]] + ["c1,new,2021-01-01"]
    (tmp_path / "people.csv").write_text("\n".join(["customer_id,Contact Key,known_at", *rows]))
    columns = {"customer.contact key": ["Key", "Key, again"], "send_at": "At", "as_of": "Day"}
    settings = {"columns": columns, "constants": {"name": "offer"}, "out": tmp_path / "out"}
    settings |= {"timezone": "Etc/GMT+6", "time_format": "%Y-%m-%d %H:%M"}
    workspace = bank(customers=tmp_path / "people.csv", deliver=settings)

    result = deliver(workspace, DAY)

    planned = {m["message_id"]: m for m in stored(workspace, MESSAGES)}
    keys = {who: f"00{who[1]}" for who in EVERYONE} | {"c0": "", "c1": "new"}
    rows = take(tmp_path / "out")
    assert len(rows) == 16 and "2 messages have no Key." in str(result)
    for row in rows:
        message = planned[row["message_id"]]
        assert list(row.items()) == [
            *(("Key", keys[message["customer_id"]]), ("Key, again", keys[message["customer_id"]])),
            ("At", f"{message['send_at'] - timedelta(hours=6):%Y-%m-%d %H:%M}"),
            *(("Day", str(DAY)), ("message_id", message["message_id"]), ("name", "offer")),
        ]


@pytest.mark.parametrize(
    ("settings", "fault"),
    [
        ({"columns": {"send_time": "At"}}, "Did you mean 'send_at'"),
        ({"columns": {"fields.templat": "T"}}, "Did you mean 'fields.template'"),
        ({"columns": {"customer.key": "Key"}}, "`customers`, which the settings lack"),
        ({"columns": {"offer": "name"}, "constants": {"Name": "x"}}, "two columns"),
        ({"nightly": True}, "needs `out` or `table`"),
        ({"timezone": "Europe/Berln"}, "Europe/Berlin"),
    ],
)
def test_mistakes_in_the_settings_are_named(settings, fault):
    with pytest.raises(ThemecastError, match=fault):
        book = rulebook([STAY], deliver=settings)
        sender_columns(Workspace(book.conf), book.campaigns)


def test_bad_arguments_are_refused_before_anything_is_recorded(tmp_path):
    conf = {"workspace": tmp_path, "consent": "everyone", "campaigns": [STAY]}
    workspace = Workspace(load_settings(conf), pytest.fail)
    plan(workspace, [STAY])
    (tmp_path / "file").touch()

    for day, given, fault in [
        (NEXT, {"out": tmp_path}, "is not decided"),
        (DAY, {}, "pass --out DIR"),
        (DAY, {"out": tmp_path, "until": "2025-03-10"}, "is no time"),
        (DAY, {"out": tmp_path / "file" / "out"}, "Cannot write to"),
    ]:
        with pytest.raises(ThemecastError, match=fault):
            deliver(workspace, day, **given)
    assert not workspace.exists(DELIVERIES)


@pytest.mark.thorough
@pytest.mark.parametrize("to_table", [False, True])
def test_a_kill_at_any_write_loses_and_repeats_nothing(bank, tmp_path, monkeypatch, to_table):
    (tmp_path / "stop.csv").write_text("customer_id\nc0\n")
    place = {"table": str(tmp_path / "outbox")} if to_table else {"out": tmp_path / "out"}
    conf = bank(suppression=tmp_path / "stop.csv", deliver=place).conf
    move, moved, received = LocalFileSystem.mv, set(), []

    def dying(storage, draft, path):
        move(storage, draft, path)
        if path not in moved:
            moved.add(path)
            raise Killed("move", "")

    def run():
        deliver(Workspace(conf, bank().spark), DAY)

    monkeypatch.setattr(LocalFileSystem, "mv", dying)
    for _ in cut_and_resume(run, conf.workspace):
        received += take(tmp_path / "out")
    received += take(tmp_path / "out")

    if to_table:
        received = DeltaTable(tmp_path / "outbox").to_pyarrow_dataset().to_table().to_pylist()
    wanted = [m for m in stored(bank(), MESSAGES) if m["customer_id"] != "c0"]
    assert ids(received) == ids(stored(bank(), DELIVERIES)) == ids(wanted)
    assert len(stored(bank(), WITHHELD_MESSAGES)) == 2 and not [*tmp_path.glob("out/*")]
    assert_other_readers_agree(bank().spark, conf.workspace, "deliver")


@pytest.mark.thorough
def test_who_opts_out_between_a_kill_and_the_rerun_gets_nothing(bank, tmp_path, monkeypatch):
    def dying(*arguments):
        raise Killed

    with monkeypatch.context() as patch, suppress(Killed):
        patch.setattr(LocalFileSystem, "mv", dying)
        deliver(bank(), DAY, out=tmp_path / "out")
    (tmp_path / "stop.csv").write_text("customer_id\nc0\n")
    workspace = bank(suppression=tmp_path / "stop.csv")

    deliver(workspace, DAY, out=tmp_path / "other")

    received = take(tmp_path / "other")
    assert {row["customer_id"] for row in received} == set(EVERYONE[1:]) and len(received) == 14
    assert ids(sent_messages(workspace).collect()) == ids(received)
    assert not [*tmp_path.glob("out/*/*")]


@pytest.mark.thorough
@pytest.mark.parametrize("in_catalog", [False, True])
def test_a_stream_reads_deliveries_across_a_replacement(bank, spark, tmp_path, in_catalog, request):
    request.addfinalizer(lambda: spark.sql("DROP SCHEMA IF EXISTS delivered CASCADE"))
    workspace = bank(**{"schema": "delivered"} if in_catalog else {})

    def pull():
        reader, path = spark.readStream.format("delta"), str(workspace.folder / "tables/deliveries")
        rows = (reader.load(path) if path else reader.table("delivered.deliveries")).writeStream
        writer = rows.option("checkpointLocation", str(tmp_path / "checkpoint"))
        writer.trigger(availableNow=True).start(str(tmp_path / "got"), "parquet").awaitTermination()
        return ids(spark.read.parquet(str(tmp_path / "got")).collect())

    deliver(workspace, DAY, out=tmp_path / "out")
    assert len(pull()) == 16
    plan(workspace, [STAY, DINE], customers=10)
    deliver(workspace, DAY, out=tmp_path / "out")

    manifests = sorted(tmp_path.glob("out/*/manifest.json"))
    assert [json.loads(path.read_text())["messages"] for path in manifests] == [16, 4]
    assert pull() == ids(take(tmp_path / "out")) == ids(stored(workspace, MESSAGES))
