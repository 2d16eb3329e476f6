"""Commands over a Spark Connect server that themecast starts on loopback."""

import re
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from tests.deploy.results import IN_TURN, results_in
from themecast import ThemecastError, cli, simulation
from themecast.runtime.remote import check_server


@pytest.fixture
def over_connect(from_wheel, tmp_path):
    def run(*commands):
        environment = from_wheel | {"SPARK_REMOTE": "local[2]", "THEMECAST_LOG_FORMAT": "json"}
        own = [c if "--log" in c else f"{c} --conf themecast.yaml" for c in commands]
        done = subprocess.run(
            [sys.executable, IN_TURN, *own],
            env=environment,
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
        assert not re.findall(r'.*"level": "ERROR".*|.*Failed to set.*', done.stderr)
        assert done.returncode == 0, done.stderr[-3000:]
        return results_in(done.stdout)

    return run


@pytest.mark.thorough
@pytest.mark.parametrize("place", [{}, {"schema": "spark_catalog.bank"}], ids=["folder", "catalog"])
def test_every_command_runs(quick_start, make_conf, over_connect, tmp_path, place):
    bank, customer = quick_start["bank"], quick_start["messages"].customer_id[0]
    first, second, skipped, last = (quick_start["day"] + timedelta(n) for n in range(4))
    pq.write_table(simulation.customers(bank), tmp_path / "people.parquet")
    files = {
        "stop.csv": f"customer_id\n{customer}\n",
        "spine.csv": f"customer_id,as_of\n{customer},{first}\n",
        "clicks.csv": f"customer_id,campaign,kind,timestamp\n{customer},fuel,click,{first}\n",
        "log.csv": "reward,propensity,target_probability\n" + "1,0.5,0.4\n0,0.5,0.6\n" * 50,
    }
    quick = {"epochs": 1, "width": 16}
    conf = make_conf(
        copy=False,
        customers="people.parquet",
        suppression=["stop.csv"],
        holdout=0.2,
        exploration=0.4,
        outcomes={"path": "clicks.csv", "window_days": 1, "late_days": 0},
        allocation={"core_size": 200},
        spark={"spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1"},
        models={"transformer": quick, "two_tower": quick},
        training={"models": ["frequency"]},
        products={"models": ["network"], "network": quick},
        **place,
    )
    files["other.yaml"] = conf.read_text() + "caps: {per_day: 1}\n"
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    about = f"--as-of {last} --customer {customer}"

    results = over_connect(
        f"nightly --as-of {first}",
        "ingest",
        f"features --as-of {last}",
        f"train --as-of {last} --model transformer",
        *(f"{name} --as-of {last}" for name in ("score", "products", "learn", "uplift", "decide")),
        f"deliver --as-of {last} --out outbox",
        *(f"{name} {about}" for name in ("explain", "why", "similar", "report")),
        *(f"{name} --as-of {last}" for name in ("embeddings", "merchants")),
        f"nightly --from {second} --to {skipped}",
        "features --spine spine.csv --out features.parquet",
        f"backtest --cutoffs {first - timedelta(14)} --model frequency --out backtest.parquet",
        f"evaluate-policy --as-of {last} --candidate other.yaml",
        "evaluate-policy --log log.csv",
        f"check --as-of {last}",
        f"plan --as-of {last} --days 3",
        f"lift --customer {customer}",
        "rollback",
        f"forget --customer {customer}",
        "maintain",
    )

    commands = {each.callback.__name__.replace("_", "-") for each in cli.app.registered_commands}
    assert commands - results.keys() == {"init", "demo", "simulate"}  # these take no settings
    assert results["decide"]["counts"]["messages"] > 0


def test_workers_that_do_not_see_the_workspace_are_refused(spark, tmp_path, monkeypatch):
    check_server(spark, tmp_path)
    monkeypatch.chdir(tmp_path)
    (only_here := Path("only-here")).mkdir()

    with pytest.raises(ThemecastError, match="do not see only-here"):
        check_server(spark, only_here)


def test_workers_with_another_version_are_refused(spark, tmp_path, monkeypatch):
    (record := tmp_path / "themecast-99.dist-info").mkdir()
    (record / "METADATA").write_text("Name: themecast\nVersion: 99\n")
    monkeypatch.syspath_prepend(tmp_path)

    with pytest.raises(ThemecastError, match="This is themecast 99"):
        check_server(spark, None)
