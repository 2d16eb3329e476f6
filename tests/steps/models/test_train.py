import subprocess
import sys
from datetime import UTC, datetime

import numpy as np
import pytest

from tests.models.bank import documented_model
from tests.steps.models.bank import BANK, FIRST_NIGHT, FREQUENCY_ONLY, QUICK, night
from themecast.errors import ThemecastError
from themecast.features.events import day_number
from themecast.features.point_in_time import PointInTimeEvents
from themecast.models.files import card_of, from_files
from themecast.runtime.runs import Run
from themecast.simulation import customers
from themecast.steps.features.events import event_rows
from themecast.steps.models import shards
from themecast.steps.models.champion import ModelStore, champion
from themecast.steps.models.train import is_due, train
from themecast.steps.sources.ingest import theme_names
from themecast.steps.upkeep.rollback import rollback
from themecast.tables.ingest import TRANSACTIONS
from themecast.tables.training import MODEL_MOVES
from themecast.training.history import Move
from themecast.training.registry import Registry

FREQUENCY, XGBOOST, TRANSFORMER = "1", "2", "3"


def client(workspace):
    from mlflow import MlflowClient

    uri = ModelStore(workspace).registry.tracking_uri
    return MlflowClient(uri, uri)


def aliases(workspace):
    found = client(workspace).get_registered_model("themecast").aliases
    return {alias: str(version) for alias, version in found.items()}


def crown(workspace, version):
    client(workspace).set_registered_model_alias("themecast", "champion", version)


def scored(workspace, day):
    workspace.runs.record(Run("score", day, datetime.now(UTC), 0, {}, {}, {}, [], {}))


def moves(workspace):
    rows = workspace.collect(MODEL_MOVES).sort_by("move").to_pylist()
    return [(row["action"], row["version"]) for row in rows]


def test_the_first_training_registers_three_models_and_crowns_the_best(first_training, trained):
    workspace, metrics = trained(), first_training[1].details["metrics"]
    best, second, _ = sorted(metrics, key=lambda version: metrics[version]["log_loss"])
    assert aliases(workspace) == {"champion": best, "challenger": second}
    assert champion(workspace, FIRST_NIGHT).version == best

    mlflow = client(workspace)
    run = mlflow.get_run(mlflow.get_model_version("themecast", TRANSFORMER).run_id).data
    assert run.metrics["log_loss"] == pytest.approx(metrics[TRANSFORMER]["log_loss"])
    assert run.params["transformer.width"] == "16"
    assert run.params["split.end"] == str(night(-7))
    assert run.params["data.transactions_version"] == str(workspace.version(TRANSACTIONS))
    saved = {path.suffix for path in (workspace.folder / "mlflow/runs").rglob("*.*")}
    assert saved == {".json", ".npz", ".whl", ".yaml", ".txt"}


def test_training_the_same_day_again_changes_nothing(first_training, trained):
    workspace = trained()
    before = ModelStore(workspace).history
    again = train(workspace, FIRST_NIGHT)
    assert not again.changed
    assert again.lines == first_training[1].lines
    assert ModelStore(workspace).history == before


def test_training_is_due_weekly_and_when_settings_change(trained):
    assert [is_due(trained(), night(days)) for days in (-1, 0, 6, 7)] == [True, False, False, True]
    assert not is_due(trained(training={"retrain_days": 14}), night(7))
    assert is_due(trained(sensitive_themes="allow"), night(1))
    assert is_due(trained(models=QUICK | {"seed": 1}), night(1))
    assert not is_due(trained(models=QUICK | {"device": "cpu"}), night(1))


def test_a_model_never_scores_a_day_before_its_training_or_under_other_settings(trained):
    with pytest.raises(ThemecastError, match="has seen later rows"):
        champion(trained(), night(-1))
    with pytest.raises(ThemecastError, match="`sensitive_themes` has changed"):
        champion(trained(sensitive_themes="allow"), night(1))


def test_a_champion_keeps_its_own_features_or_refuses(trained):
    def windows(*days):
        return trained(features={"aggregates": [{"type": "count", "windows": days}]})

    crown(trained(), XGBOOST)
    kept = card_of(champion(windows(28, 90), night(1)).files).definitions
    assert "count_30d" in [definition.name for definition in kept]
    with pytest.raises(ThemecastError, match="count_60d"):
        champion(windows(28), night(1))


def test_a_champion_whose_attributes_are_gone_is_due_for_replacement(trained):
    crown(trained(), TRANSFORMER)
    assert is_due(trained(customers=None), night(1))
    with pytest.raises(ThemecastError, match="attribute 'age'"):
        champion(trained(customers=None), night(1))


def test_reading_an_unchanged_registry_does_not_import_mlflow(trained):
    workspace = trained()
    script = f"""
import sys, pathlib
from themecast.config.training import RegistrySettings
from themecast.training.history import Move
from themecast.training.registry import Registry
registry = Registry(RegistrySettings(), pathlib.Path({str(workspace.folder / "mlflow")!r}))
assert registry.files(registry.history().champion()) and "mlflow" not in sys.modules"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_an_alias_moved_by_hand_holds_from_the_latest_scored_day(trained):
    workspace = trained()
    original = champion(workspace, FIRST_NIGHT).version
    other = TRANSFORMER if original != TRANSFORMER else XGBOOST
    scored(workspace, night(2))
    crown(workspace, other)
    assert [champion(workspace, night(n)).version for n in (1, 2, 3)] == [original, other, other]
    assert moves(workspace)[-1] == ("manual", other)
    assert not is_due(workspace, night(3))


def test_challengers_that_keep_landing_inside_the_gate_are_reported(trained):
    workspace = trained(training=FREQUENCY_ONLY | {"gate": {"saturation": 2, "margin": 0.2}})
    crown(workspace, FREQUENCY)
    results = [train(workspace, night(days)) for days in (7, 14)]
    assert [result.details["saturated"] for result in results] == [False, True]
    assert "Saturation" in results[1].lines[-1]
    assert results[1].details["gate_cutoffs"] == [str(night(7))]


def test_two_promotions_and_a_rollback_are_all_on_record(trained):
    workspace = trained()
    ModelStore(workspace).record([Move(night(7), "promote", XGBOOST, None, "")])
    ModelStore(workspace).record([Move(night(8), "promote", TRANSFORMER, XGBOOST, "")])
    scored(workspace, night(10))
    rollback(workspace)
    assert aliases(workspace)["champion"] == XGBOOST
    assert moves(workspace)[-3:] == [("promote", "2"), ("promote", "3"), ("rollback", "2")]
    assert [champion(workspace, night(days)).version for days in (7, 9, 10)] == ["2", "3", "2"]


def test_the_first_champion_cannot_be_rolled_back(trained):
    with pytest.raises(ThemecastError, match="no predecessor"):
        rollback(trained())


def test_a_new_recipe_is_gated_while_the_champions_own_is_retrained(trained):
    wider = QUICK | {"transformer": QUICK["transformer"] | {"width": 32}}
    workspace = trained(models=wider, training={"gate": {"margin": 0.5}})
    crown(workspace, TRANSFORMER)
    train(workspace, night(7))
    store = ModelStore(workspace)
    widths = {
        number: card_of(store.registry.files(store.history.versions[number])).parameters["width"]
        for number in store.history.versions.keys() - {FREQUENCY, XGBOOST}
    }
    assert widths == {TRANSFORMER: 16, "4": 32, "5": 16}
    assert ("reject", "4") in moves(workspace)
    assert not is_due(workspace, night(8))


def test_training_a_past_day_leaves_later_days_and_the_alias_alone(trained):
    workspace = trained(training=FREQUENCY_ONLY)
    before = aliases(workspace)
    scored(workspace, night(9))
    assert not is_due(workspace, night(8))
    assert not train(workspace, night(8)).changed

    train(workspace, night(-14))
    assert champion(workspace, night(-1)).version == "4"
    assert champion(workspace, FIRST_NIGHT).version == before["champion"]
    assert aliases(workspace) == before


def test_a_run_that_died_before_its_verdict_takes_up_its_version_again(trained, monkeypatch):
    workspace = trained(training=FREQUENCY_ONLY)
    crown(workspace, FREQUENCY)
    ModelStore(workspace)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Registry, "record", lambda *_: 1 / 0)
        train(workspace, night(7))
    assert is_due(workspace, night(7))
    train(workspace, night(7))
    assert sorted(ModelStore(workspace).history.versions) == ["1", "2", "3", "4"]


def test_too_short_a_history_is_refused_and_registers_nothing(trained):
    workspace = trained()
    with pytest.raises(ThemecastError, match="Too little history"):
        train(workspace, BANK.start.replace(day=BANK.start.day + 20))
    assert len(ModelStore(workspace).history.versions) == 3


def test_another_store_serves_with_the_gate_run_as_spark_tasks(trained, tmp_path, monkeypatch):
    monkeypatch.setattr(shards, "ROWS_PER_SHARD", 2_000)
    embedded = trained().folder / "mlflow" / "mlflow.db"
    uri = f"sqlite:///{embedded.rename(tmp_path / 'team.db')}"
    workspace = trained(training=FREQUENCY_ONLY | {"registry": {"tracking_uri": uri, "name": "m"}})
    result = train(workspace, FIRST_NIGHT)
    assert card_of(champion(workspace, FIRST_NIGHT).files).name == "frequency"
    assert result.counts["cases"] == workspace.runs.of("train")[0].counts["cases"]
    assert not embedded.exists()


def test_a_damaged_store_is_a_plain_error(trained):
    workspace = trained()
    (workspace.folder / "mlflow" / "mlflow.db").write_text("not a database")
    with pytest.raises(ThemecastError, match="MLflow store"):
        champion(workspace, FIRST_NIGHT)


@pytest.mark.parametrize("version", [FREQUENCY, XGBOOST, TRANSFORMER])
def test_pyfunc_gives_the_models_own_probabilities(trained, version):
    import mlflow.pyfunc

    workspace = trained()
    uri = client(workspace).get_model_version_download_uri("themecast", version)
    rows = workspace.collect(TRANSACTIONS).to_pandas().merge(customers(BANK).to_pandas())
    found = mlflow.pyfunc.load_model(uri).predict(rows, params={"as_of": str(FIRST_NIGHT)})

    store = ModelStore(workspace)
    model = from_files(store.registry.files(store.history.versions[version]))
    known = event_rows(workspace, FIRST_NIGHT).toArrow()
    timeline = PointInTimeEvents.from_arrow(known, theme_names(workspace), model.card.retention)
    expected = model.predict(timeline.at(np.arange(len(timeline)), day_number(FIRST_NIGHT)))
    assert tuple(found.theme.unique()) == model.card.vocabulary.names
    np.testing.assert_allclose(found.probability, expected.next_theme.ravel(), atol=1e-6)
    np.testing.assert_allclose(found.probability_in_window, expected.in_window.ravel(), atol=1e-6)


def test_ones_own_model_is_tried_and_outlives_its_file(trained, tmp_path):
    import mlflow.pyfunc

    file = tmp_path / "mine.py"
    file.write_text(documented_model())
    own = {"own": {"mine": {"function": f"{file}:logistic", "rows": 5000}}}
    workspace = trained(models=QUICK | own)
    crown(workspace, TRANSFORMER)
    assert is_due(workspace, night(1))

    train(workspace, night(1), model="mine")
    crown(workspace, "4")
    assert not is_due(workspace, night(1))
    file.write_text(documented_model().replace("SimpleImputer(add_indicator=True),", ""))

    assert is_due(workspace, night(2))
    with pytest.raises(ThemecastError, match=r"mine \(mine.py\) could not be fitted.*NaN"):
        train(workspace, night(2))
    assert max(ModelStore(workspace).history.versions) == champion(workspace, night(2)).version
    file.unlink()
    uri = client(workspace).get_model_version_download_uri("themecast", "4")
    rows = workspace.collect(TRANSACTIONS).to_pandas().merge(customers(BANK).to_pandas())
    found = mlflow.pyfunc.load_model(uri).predict(rows)
    np.testing.assert_allclose(found.groupby("customer_id").probability.sum(), 1, atol=1e-5)
