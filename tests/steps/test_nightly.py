"""Whole nights on a small simulated bank."""

import json
import shutil
from collections import Counter
from datetime import timedelta

import pandas as pd
import pyarrow.parquet as pq
import pytest
import yaml
from deltalake import DeltaTable

from tests.sample.bank import files_with
from tests.served import SECRET, serving
from themecast import Themecast, simulation
from themecast.cli import main
from themecast.errors import ThemecastError

BANK = simulation.Bank(customers=200, days=90, rows_per_customer=40)
DAY = BANK.end - timedelta(3)
NEXT = DAY + timedelta(1)
PUBLISHED = ("theme_predictions", "decisions", "messages")
SETTINGS = {
    "workspace": "workspace",
    "transactions": "cards*.parquet",
    "consent": "everyone",
    "models": {"transformer": {"epochs": 1, "width": 16}},
    "training": {"models": ["transformer"]},
    "campaigns": [
        {"name": "stay", "theme": "Hotels", "value": 40, "quota": 30},
        {"name": "stay-again", "theme": "Hotels", "value": 30, "quota": 200},
        {"name": "dine", "theme": "Restaurants", "value": 5, "quota": 100},
        {"name": "shop", "theme": "Groceries", "value": 2},
    ],
}


def settle(folder, cards, **settings):
    folder.mkdir(exist_ok=True)
    pq.write_table(cards, folder / "cards.parquet")
    (folder / "themecast.yaml").write_text(yaml.safe_dump(SETTINGS | settings))
    return folder / "themecast.yaml"


def table(conf, name, day=DAY):
    rows = DeltaTable(conf.parent / "workspace" / "tables" / name).to_pyarrow_dataset().to_table()
    rows = rows.to_pandas().query("as_of == @day")
    if "expected_value" in rows:  # as a decimal it is compared exactly, unlike its score
        rows = rows.astype({"expected_value": float})
    keys = [column for column in ("customer_id", "rank", "campaign") if column in rows]
    return rows.sort_values(keys).reset_index(drop=True)


def versions(conf):
    return {t.name: DeltaTable(t).version() for t in (conf.parent / "workspace/tables").iterdir()}


@pytest.fixture(scope="module")
def first_night(spark, tmp_path_factory):
    conf = settle(tmp_path_factory.mktemp("night"), simulation.transactions(BANK))
    Themecast(conf, spark).nightly(DAY)
    return conf


@pytest.fixture
def conf(first_night, tmp_path):
    """This test's own copy of the workspace after its first night."""
    shutil.copytree(first_night.parent / "workspace", tmp_path / "workspace")
    cards = {"transactions": str(first_night.parent / "cards.parquet")}
    (tmp_path / "themecast.yaml").write_text(yaml.safe_dump(SETTINGS | cards))
    return tmp_path / "themecast.yaml"


def test_everyone_is_scored_and_messages_keep_caps_themes_and_quotas(first_night):
    predictions, messages = table(first_night, "theme_predictions"), table(first_night, "messages")

    assert Counter(predictions["rank"]) == dict.fromkeys(range(1, 6), BANK.customers)
    assert predictions.groupby("customer_id").probability.is_monotonic_decreasing.all()
    assert messages.groupby("customer_id").size().max() == 2
    assert messages[messages.campaign.str.startswith("stay")].customer_id.is_unique
    assert (messages.campaign == "stay").sum() <= 30 and (messages.campaign == "dine").sum() <= 100


def test_a_rerun_writes_nothing(first_night, capsys):
    before = versions(first_night)

    main(["nightly", "--conf", str(first_night), "--as-of", str(DAY)])

    assert versions(first_night) == before
    assert "Scored 200 customers" in capsys.readouterr().out


def test_rows_from_the_day_on_the_partitioning_and_a_signed_link_change_nothing(
    first_night, spark, tmp_path, capfd
):
    cards = simulation.transactions(BANK).to_pandas()
    later = cards.known_at >= pd.Timestamp(DAY, tz="UTC")
    cards.loc[later, ["amount", "category"]] = 999.0, "4411"
    cards.loc[later & (cards.index % 2 == 0), "customer_id"] = "a newcomer"
    shuffled = cards.sample(frac=1, random_state=0)
    shuffled = simulation.transactions(BANK).from_pandas(shuffled, preserve_index=False)

    spark.conf.set("spark.sql.shuffle.partitions", "3")
    try:
        with serving(tmp_path) as server:
            link = f"http://ann:{SECRET}@{server}/cards.parquet?sig={SECRET}"
            conf = settle(tmp_path, shuffled, transactions=link)
            night = Themecast(conf, spark).nightly(DAY)
    finally:
        spark.conf.set("spark.sql.shuffle.partitions", "2")

    for name in PUBLISHED:
        pd.testing.assert_frame_equal(table(conf, name), table(first_night, name), atol=1e-6)
    assert list(table(conf, "model_moves").reason) == list(table(first_night, "model_moves").reason)
    assert {"mlflow", "reports"} < {path.name for path in (tmp_path / "workspace").iterdir()}
    assert not files_with(tmp_path / "workspace", SECRET)
    assert SECRET not in repr([night, night.details, capfd.readouterr()])


def test_a_later_night_reuses_idle_customers_and_equals_scoring_afresh(conf, first_night, spark):
    cast = Themecast(conf, spark)

    night = cast.nightly(NEXT)
    reusing = table(conf, "theme_predictions", NEXT)
    cast.score(NEXT, afresh=True)

    cards = simulation.transactions(BANK).to_pandas()
    spent = cards[(cards.known_at.dt.date == DAY) & (cards.amount > 0)].customer_id.nunique()
    assert BANK.customers - spent <= night.counts["score.reused"] < BANK.customers
    assert "train" not in night.details
    pd.testing.assert_frame_equal(table(conf, "theme_predictions", NEXT), reusing, atol=1e-6)
    for name in PUBLISHED:
        pd.testing.assert_frame_equal(table(conf, name), table(first_night, name))


def test_a_skipped_past_day_is_backfilled_without_messages(conf, spark):
    cast = Themecast(conf, spark)
    cast.nightly(NEXT + timedelta(1))

    cast.nightly(NEXT)

    assert [len(table(conf, name, NEXT)) for name in PUBLISHED] == [5 * BANK.customers, 0, 0]


def test_a_backfill_scores_with_no_later_model_and_leaves_later_nights_alone(
    conf, first_night, spark, capsys
):
    first, last = DAY - timedelta(2), DAY - timedelta(1)
    conf.write_text(conf.read_text().replace("- transformer", "- frequency"))
    days = ["--from", str(first), "--to", str(last)]
    before = versions(conf)

    main(["nightly", "--conf", str(conf), *days, "--log-format", "json"])

    out, err = capsys.readouterr()
    ends = [entry for entry in map(json.loads, err.splitlines()) if "counts" in entry]
    scored = {e["day"]: e["counts"]["customers"] for e in ends if e["step"] == "score"}
    assert scored == {str(first): BANK.customers, str(last): BANK.customers}
    assert json.loads(out)["counts"]["days"] == 2
    assert set(table(conf, "theme_predictions", last).model_version) == {"2"}
    written = {name for name, version in versions(conf).items() if version != before[name]}
    assert written == {
        *("customer_features", "customer_scores", "score_themes", "theme_predictions"),
        *("model_moves", "runs"),
    }
    pd.testing.assert_frame_equal(*(table(c, "theme_predictions") for c in (conf, first_night)))
    cast = Themecast(conf, spark)
    assert not cast.backfill(first, last).changed
    assert cast.score(DAY).details["model_version"] == "1"


def test_a_failed_retraining_costs_no_messages_while_there_is_a_champion(conf, spark, monkeypatch):
    def out_of_memory(*arguments, **options):
        raise MemoryError

    monkeypatch.setattr("themecast.steps.models.train.train", out_of_memory)
    conf.write_text(conf.read_text().replace("training:", "training:\n  retrain_days: 1"))
    cast = Themecast(conf, spark)

    night = cast.nightly(NEXT)

    assert "TRAINING FAILED, so version 1 stays" in str(night)
    assert cast.table("messages", NEXT).count() == night.counts["decide.messages"] > 0
    assert cast.table("runs").where("step = 'failed_training'").count() == 1
    with pytest.raises(MemoryError):
        cast.nightly(DAY - timedelta(1))  # a day with no champion


def test_a_theme_that_the_export_lacks_is_refused_before_any_training(spark, tmp_path):
    conf = settle(tmp_path, simulation.transactions(BANK), themes="as_given")

    with pytest.raises(ThemecastError, match="'Hotels', which does not exist"):
        Themecast(conf, spark).nightly(DAY)

    assert not (tmp_path / "workspace" / "mlflow").exists()


def test_a_compacted_state_still_serves_the_next_night(conf, spark):
    features = conf.parent / "workspace" / "tables" / "customer_features"
    spark.sql(f"OPTIMIZE delta.`{features}` ZORDER BY (customer_id)")
    assert not any("bucket-" in path for path in DeltaTable(features).file_uris())
    cast = Themecast(conf, spark)

    assert "since" in cast.features(NEXT).lines[0]
    carried = table(conf, "customer_features", NEXT).drop(columns="summary")
    cast.features(NEXT, rebuild=True)

    pd.testing.assert_frame_equal(table(conf, "customer_features", NEXT)[carried.columns], carried)
