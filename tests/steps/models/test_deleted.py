"""What someone deletes in MLflow does not stop the training."""

import shutil

import pytest

from tests.steps.models.bank import FIRST_NIGHT, FREQUENCY_ONLY, night
from tests.steps.models.test_train import aliases, client, moves
from themecast.steps.models.champion import champion
from themecast.steps.models.train import is_due, train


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
