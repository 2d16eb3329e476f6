import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from themecast.config.settings import load_settings
from themecast.workspace import Workspace
from themecast.workspace.session import start_spark

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="session")
def spark():
    # Workers import test modules when a test hands them one of its own functions.
    os.environ["PYTHONPATH"] = os.pathsep.join([str(ROOT), os.environ.get("PYTHONPATH", "")])
    session = start_spark({"spark.master": "local[2]", "spark.driver.memory": "2g"}, small=True)
    session.conf.set("spark.sql.shuffle.partitions", "2")
    session.conf.set("spark.sql.session.timeZone", "UTC")
    yield session
    session.stop()


@pytest.fixture(scope="session")
def shared_data():
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real data is not here")
    return folder


@pytest.fixture
def make_workspace(spark, tmp_path):
    """Opens this test's workspace with the given settings."""

    def make(**given):
        return Workspace(load_settings({"workspace": tmp_path / "workspace", **given}), spark)

    yield make
    spark.conf.set("spark.sql.session.timeZone", "UTC")
