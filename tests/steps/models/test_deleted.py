"""What someone deletes in MLflow does not stop the training."""

import shutil

import pytest

from tests.steps.models.bank import FIRST_NIGHT, FREQUENCY_ONLY, night, open_workspace
from tests.steps.models.test_train import aliases, client, moves
from themecast.steps.models.champion import ModelStore, champion
from themecast.steps.models.train import is_due, train
from themecast.training.history import Move


def test_with_every_version_and_the_experiment_deleted_a_new_champion_is_trained(trained):
    workspace = trained(training=FREQUENCY_ONLY)
    mlflow = client(workspace)
    for number in "123":
        mlflow.delete_model_version("themecast", number)
    mlflow.delete_experiment(mlflow.get_experiment_by_name("themecast").experiment_id)

    assert is_due(workspace, night(1))
    train(workspace, night(1))

    assert champion(workspace, night(1)).version == aliases(workspace)["champion"] == "4"
    assert moves(workspace)[3:] == [("manual", None), ("promote", "4")]
    assert mlflow.get_experiment_by_name("themecast").lifecycle_stage == "deleted"
    run = mlflow.get_run(mlflow.get_model_version("themecast", "4").run_id)
    assert mlflow.get_experiment(run.info.experiment_id).name == "themecast-2"


@pytest.mark.thorough
@pytest.mark.parametrize("erased", ["runs", "model"])
def test_training_starts_anew_when_the_history_itself_is_erased(trained, erased):
    workspace = trained(training=FREQUENCY_ONLY)
    mlflow = client(workspace)
    if erased == "model":
        mlflow.delete_registered_model("themecast")
    else:  # as `mlflow gc` does
        for folder in (workspace.folder / "mlflow/runs").iterdir():
            mlflow._tracking_client.store._hard_delete_run(folder.name)
            shutil.rmtree(folder)

    assert is_due(workspace, FIRST_NIGHT)
    train(workspace, FIRST_NIGHT)

    assert champion(workspace, FIRST_NIGHT).version == aliases(workspace)["champion"]


def test_models_are_kept_inside_a_workspace_whose_path_has_a_question_mark(
    spark, first_training, tmp_path
):
    workspace = open_workspace(spark, shutil.copytree(first_training[0], tmp_path / "why? 5%20"))
    store = ModelStore(workspace)
    other = next(n for n in store.history.versions if n != store.history.alias)

    store.record([Move(store.present(), "manual", other, store.history.alias, "a test")])

    assert ModelStore(open_workspace(spark, tmp_path / "why? 5%20")).history.alias == other
    assert [path.name for path in tmp_path.iterdir()] == ["why? 5%20"]
