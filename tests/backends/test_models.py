"""Every driver finds the models, whatever its working directory."""

import shutil
import sqlite3
from contextlib import closing
from datetime import date
from uuid import uuid4

import pytest

from tests.models.bank import fitted
from tests.sample import bank
from themecast.config.training import RegistrySettings
from themecast.errors import TryLaterError
from themecast.models.files import to_files
from themecast.runtime.files import StoragePath
from themecast.training.history import ModelRecipe, Move, Origin
from themecast.training.registry import Registry

DAY = date(2025, 3, 3)
ORIGIN = Origin(ModelRecipe("frequency", {}), DAY, DAY, {}, "digest")


@pytest.fixture
def files():
    return to_files(fitted("frequency"))


@pytest.fixture
def on_s3(s3_access):
    return StoragePath.of(s3_access.uri(f"{uuid4().hex}/mlflow"))


@pytest.fixture
def new_driver(tmp_path, monkeypatch):
    """Moves to a new working directory. The last one is gone, as on another machine."""

    def move():
        shutil.rmtree(tmp_path / "driver", ignore_errors=True)
        (tmp_path / "driver").mkdir()
        monkeypatch.chdir(tmp_path / "driver")

    move()
    return move


def crown(registry, files):
    version = registry.register(ORIGIN, files, {}, {}, {})
    registry.record([Move(DAY, "promote", version.number, None, "a test")])
    return version


def champions_files(registry):
    return registry.files(registry.history().champion())


@pytest.mark.slow
@pytest.mark.parametrize("database", [None, "team.db"])
def test_a_second_driver_finds_the_champion(on_s3, new_driver, files, tmp_path, database):
    settings = RegistrySettings(tracking_uri=database and f"sqlite:///{tmp_path / database}")
    long_lived = Registry(settings, on_s3)
    assert not long_lived.history().versions

    for _ in range(2):
        version = crown(Registry(settings, on_s3), files)
        assert not list(tmp_path.glob("driver/**/MLmodel"))
        new_driver()

        assert long_lived.history().champion() == version
        assert champions_files(Registry(settings, on_s3)) == files
        assert (on_s3 / f"runs/{version.run_id}/artifacts/model/MLmodel").exists()


@pytest.mark.slow
def test_models_that_the_release_put_in_mlruns_move_to_the_workspace(
    on_s3, new_driver, files, tmp_path
):
    from mlflow import MlflowClient

    settings = RegistrySettings(tracking_uri=f"sqlite:///{tmp_path}/team.db")
    MlflowClient(settings.tracking_uri).create_experiment(
        settings.experiment, str(tmp_path / "driver/mlruns")
    )
    crown(Registry(settings, None), files)
    assert list(tmp_path.glob("driver/mlruns/**/MLmodel"))

    assert champions_files(Registry(settings, on_s3)) == files
    new_driver()
    assert champions_files(Registry(settings, on_s3)) == files
    second = crown(Registry(settings, on_s3), files)

    assert not list(tmp_path.glob("driver/**/MLmodel"))
    found = MlflowClient(settings.tracking_uri).get_model_version("themecast", second.number)
    assert found.source == f"{on_s3}/runs/{second.run_id}/artifacts/model".replace("s3a:", "s3:")


@pytest.mark.slow
def test_a_run_that_lost_its_turn_stores_nothing(on_s3, files):
    first = crown(Registry(RegistrySettings(), on_s3), files)
    confirmations = iter([True])

    def confirm():
        if not next(confirmations, False):
            raise TryLaterError("lost")

    with pytest.raises(TryLaterError):
        Registry(RegistrySettings(), on_s3, confirm).record([Move(DAY, "manual", None, "1", "")])

    assert Registry(RegistrySettings(), on_s3).history().champion() == first


def test_after_a_move_no_cell_of_mlflows_tables_has_the_old_path(tmp_path, files):
    """We change MLflow's private tables. This fails if a version keeps a path in a new place."""
    old, new = bank.unpack(tmp_path / "old-home") / "mlflow", tmp_path / "new-home" / "mlflow"
    version = crown(Registry(RegistrySettings(), old), files)
    shutil.copytree(old, new)
    shutil.rmtree(old)

    moved = Registry(RegistrySettings(), new)
    assert moved.files(moved.history().versions[version.number]) == files

    with closing(sqlite3.connect(new / "mlflow.db")) as database:
        rows = "\n".join(database.iterdump())
    assert "old-home" not in rows and rows.count("new-home") > 10
