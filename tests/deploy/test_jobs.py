import shlex
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import pyspark
import pytest

from tests.deploy.results import IN_TURN, results_in
from themecast import Themecast
from themecast.workspace.session import delta_jars

JOBS = Path(__file__).parents[2] / "jobs"


@pytest.mark.thorough
def test_every_job_runs_from_the_wheel_on_two_executor_processes(
    quick_start, make_conf, from_wheel, spark, tmp_path
):
    """Under spark-submit, and with workers that share no memory or folder with the driver."""
    conf, day = make_conf(), quick_start["day"] + timedelta(1)
    customer = quick_start["messages"].customer_id[0]
    steps = ("features", "train --model frequency", "score", "products", "learn", "uplift")
    commands = [
        "ingest",
        *(f"{name} --as-of {day}" for name in (*steps, "decide", "report", "nightly")),
        f"deliver --as-of {day} --out outbox",
        f"explain --as-of {day} --customer {customer}",
        f"forget --customer {customer}",
        "maintain",
        f"nightly --as-of {day + timedelta(60)}",
    ]
    home = Path(pyspark.__file__).parent
    environment = from_wheel | {
        "SPARK_HOME": str(home),
        "SPARK_SCALA_VERSION": "2.13",
        "SPARK_LOCAL_IP": "127.0.0.1",
        "PYSPARK_PYTHON": sys.executable,
        "THEMECAST_LOG_FORMAT": "json",
    }
    submit = [
        *(home / "bin" / "spark-submit", "--master", "local-cluster[2,1,1024]"),
        *(
            "--jars",
            Path(delta_jars()[0]).with_name("*.jar"),
            "--conf",
            "spark.sql.shuffle.partitions=2",
        ),
        *("--driver-java-options", "-XX:TieredStopAtLevel=1"),
        *("--conf", "spark.executor.extraJavaOptions=-XX:TieredStopAtLevel=1"),
        *(IN_TURN, *(f"{command} --conf {shlex.quote(str(conf))}" for command in commands)),
    ]

    done = subprocess.run(submit, env=environment, cwd=tmp_path, capture_output=True, text=True)

    assert done.returncode == 75, done.stdout[-3000:] + done.stderr[-3000:]  # the last feed is late
    results = results_in(done.stdout)
    assert results.keys() - {"explain"} == {job.stem for job in JOBS.glob("*.py")} - {"command"}
    assert not [name for name in results["nightly"]["counts"] if name.endswith(".failed")]
    sent = results["decide"]["counts"]["messages"]
    assert results["score"]["counts"]["customers"] == quick_start["bank"].customers
    assert results["nightly"]["counts"]["decide.messages"] == sent > 0
    assert results["deliver"]["counts"]["messages"] == sent
    kept = Themecast(conf, spark).table("messages", day).count()
    assert kept == sent - results["explain"]["counts"]["messages"]
