"""Tasks write files themselves, so an attempt that is lost or repeated must change nothing."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.sample import bank
from tests.sample.bank import THIRD
from tests.trust.test_kills import assert_same
from themecast import Themecast
from themecast.atomic import atomic_write
from themecast.workspace.session import delta_jars

ROOT = Path(__file__).parents[2]


def test_two_attempts_at_a_scratch_file_do_not_mix(tmp_path):
    path = tmp_path / "0.parquet"
    with pytest.raises(KeyboardInterrupt), atomic_write(path) as lost:
        lost.write_text("ha")
        with atomic_write(path) as draft:
            draft.write_text("whole")
        raise KeyboardInterrupt

    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "whole"


@pytest.mark.thorough
def test_a_night_that_loses_two_executors_ends_as_one_that_loses_none(conf, spark, tmp_path):
    conf["allocation"] = {"core_size": 100}  # so that tasks write the plan
    clean = conf | {"workspace": bank.unpack(tmp_path / "clean")}
    Themecast(clean, spark).nightly(THIRD)
    (tmp_path / "themecast.yaml").write_text(yaml.safe_dump(bank.as_plain(conf)))
    (marks := tmp_path / "marks").mkdir()
    home = Path(sys.modules["pyspark"].__file__).parent
    environment = os.environ | {
        "SPARK_HOME": str(home),
        "SPARK_SCALA_VERSION": "2.13",
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_WORKER_DIR": str(tmp_path / "work"),
        "PYSPARK_PYTHON": sys.executable,
    }
    settings = {
        "spark.sql.shuffle.partitions": 2,
        "spark.python.daemon.module": "tests.trust.dying_workers",
        "spark.executorEnv.PYTHONPATH": os.environ["PYTHONPATH"],
        "spark.executorEnv.THEMECAST_TEST_MARKS": marks,
        "spark.executor.extraJavaOptions": "-XX:TieredStopAtLevel=1",
    }
    command = [
        *(home / "bin" / "spark-submit", "--master", "local-cluster[2,1,1024]"),
        *("--jars", ",".join(delta_jars()), "--driver-java-options", "-XX:TieredStopAtLevel=1"),
        *(word for name, value in settings.items() for word in ("--conf", f"{name}={value}")),
        *(ROOT / "jobs/nightly.py", "--conf", tmp_path / "themecast.yaml", "--as-of", str(THIRD)),
    ]

    done = subprocess.run(command, env=environment, cwd=tmp_path, capture_output=True, text=True)

    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    assert {mark.name for mark in marks.iterdir()} == {"bucket", "scratch"}
    assert done.stderr.count("Lost executor") >= 2
    assert_same(bank.tables(conf["workspace"]), bank.tables(clean["workspace"]))
