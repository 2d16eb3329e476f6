"""A workspace that was made elsewhere and earlier, by `tests/sample/make.py`."""

import inspect
import shutil

import pytest

from tests.readers import assert_other_readers_agree
from tests.sample import bank
from themecast import Themecast
from themecast.allocation.rules.catalogue import load_campaigns
from themecast.allocation.rules.reasons import Reason
from themecast.allocation.rules.rulebook import Rulebook
from themecast.config.settings import load_settings
from themecast.errors import ThemecastError
from themecast.models.files import from_files
from themecast.response.model import ResponseModel
from themecast.runtime.runs import FORMAT_VERSION
from themecast.steps.learning.policy import policy_for
from themecast.steps.models.champion import ModelStore
from themecast.tables.all import TABLES
from themecast.tables.runs import RUNS
from themecast.workspace import Workspace


def test_every_table_model_and_bandit_is_read(tmp_path):
    folder = bank.unpack(tmp_path)
    workspace = Workspace(load_settings(bank.SETTINGS | {"workspace": folder}))

    stored, store = bank.tables(folder), ModelStore(workspace)

    assert all(stored[name] for name in ("superseded_transactions", "rejected_rows", "uplift"))
    for name in stored:
        rows = workspace.collect(TABLES[name])
        assert len(rows) == len(stored[name]), name
        assert {c.name for c in TABLES[name].columns} <= set(rows.column_names), name
    models = [from_files(store.registry.files(v)) for v in store.history.versions.values()]
    assert {model.card.name for model in models} == {"frequency", "xgboost", "transformer"}
    conf = workspace.conf
    books = (Rulebook(conf, load_campaigns(conf), day) for day in (bank.SECOND, bank.FIRST))
    learnt, prior = (policy_for(workspace, book)[0].bandits["timing"] for book in books)
    assert learnt.to_bytes() != prior.to_bytes()


def test_the_stored_codes_of_reasons_keep_their_meaning():
    codes = """SENT NOT_RUNNING ELIGIBILITY HOLDS_PRODUCT CONSENT SUPPRESSION QUIET_HOURS CONVERTED
        COOLDOWN NOT_WITHIN EARLIER_MESSAGES MIN_SCORE BELOW_COST HOLDOUT CAMPAIGN_HOLDOUT PAUSED
        EXPLORATION EXCLUSION CAP CHANNEL_CAP BUDGET QUOTA CHANNEL_CAPACITY NOT_REACHED"""

    assert all(Reason[name] == code for code, name in enumerate(codes.split()))


def test_a_further_night_builds_on_it(third_night):
    conf, night = third_night

    rows = bank.tables(conf["workspace"])

    scored = {(r["as_of"], r["model_version"]) for r in rows["theme_predictions"]}
    assert len(scored) == 3 and len({version for _, version in scored}) == 1
    assert f"rows since {bank.SECOND}" in str(night) and "train" not in night.details
    assert night.counts["learn.sends"] + night.counts["decide.messages"] == len(rows["messages"])
    assert night.counts["decide.messages"] > 0 and night.counts["ingest.corrected"] == 1


def test_its_messages_and_holdouts_become_the_response_models_evidence(third_night):
    rows = bank.tables(third_night[0]["workspace"])
    old = [row for row in rows["sends"] if row["as_of"] < bank.THIRD and row["customer_id"]]
    kept_back = {(row["as_of"], row["customer_id"]) for row in rows["decisions"] if row["holdout"]}

    controls = {(row["as_of"], row["customer_id"]) for row in old if not row["message_id"]}

    assert len(controls) > 15 and controls <= kept_back
    assert {row["message_id"] for row in old} - {None} == {
        row["message_id"] for row in rows["messages"] if row["as_of"] < bank.THIRD
    }
    assert all("age" in dict(row["context"]) for row in old)
    [stored] = [row["model"] for row in rows["bandit_models"] if row["bandit"] == "response"]
    evidence = ResponseModel.from_bytes(stored).evidence
    assert sum(held for _, held, _ in evidence.values()) == sum(not r["message_id"] for r in old)


def test_mlflow_finds_the_champion_after_a_move(tmp_path):
    import mlflow

    folder = shutil.move(bank.unpack(tmp_path), tmp_path / "new home")
    workspace = Workspace(load_settings(bank.SETTINGS | {"workspace": folder}))
    uri = ModelStore(workspace).registry.tracking_uri

    client = mlflow.MlflowClient(uri, uri)
    number = client.get_model_version_by_alias("themecast", "champion").version
    files = client.get_model_version_download_uri("themecast", number)

    assert files.startswith(folder.as_uri())
    assert "customer_id" in mlflow.pyfunc.load_model(files).metadata.signature.inputs.input_names()


def test_every_command_refuses_a_newer_format_by_name_and_writes_nothing(conf, tmp_path):
    given = {
        **dict.fromkeys(("first", "last", "cutoffs"), str(bank.THIRD)),
        **{"customer": bank.LOWEST, "candidate": conf, "name": "messages"},
    }
    cast = Themecast(conf | {"holdings": {"path": tmp_path / "held.csv"}}, spark=pytest.fail)
    newer = RUNS.rows([{"format_version": FORMAT_VERSION + 1}])
    Workspace(cast.conf).append(RUNS, newer)
    before = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}

    for name, command in inspect.getmembers(cast, inspect.ismethod):
        if not name.startswith("_"):
            parameters = inspect.signature(command).parameters.values()
            with pytest.raises(ThemecastError, match=f"has format {FORMAT_VERSION + 1}.*Upgrade"):
                command(*(given[p.name] for p in parameters if p.default is p.empty))

    assert {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")} == before


def test_other_readers_see_the_rows_that_spark_sees(third_night, spark):
    assert_other_readers_agree(spark, third_night[0]["workspace"], "nightly")
