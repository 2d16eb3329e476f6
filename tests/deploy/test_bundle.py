"""databricks.yml. Databricks' licence keeps its schema out of this repository."""

import re
import sys
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path

import pytest
import yaml
from databricks.sdk.service.jobs import JobSettings
from pydantic import ValidationError

from themecast.cli import main
from themecast.config.settings import load_settings

ROOT = Path(__file__).parents[2]
TEXT = (ROOT / "databricks.yml").read_text()
DEFAULTS = {name: its.get("default") for name, its in yaml.safe_load(TEXT)["variables"].items()}
TEXT = re.sub(r"\$\{var\.(nodes|gpu_share)\}", lambda used: repr(DEFAULTS[used[1]]), TEXT)
JOBS = yaml.safe_load(TEXT)["resources"]["jobs"]


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::UserWarning")
def test_it_fits_the_published_bundle_schema(monkeypatch):
    """Brickflow ships the output of `databricks bundle schema` as Pydantic models."""
    path = Path(find_spec("brickflow").origin).parent / "bundles" / "model.py"
    spec = spec_from_file_location("bundle_schema", path)  # without Brickflow's own start-up
    monkeypatch.setitem(sys.modules, spec.name, schema := module_from_spec(spec))
    spec.loader.exec_module(schema)

    schema.DatabricksAssetBundles.model_validate(yaml.safe_load(TEXT))
    with pytest.raises(ValidationError, match="num_worker"):
        misspelt = yaml.safe_load(TEXT.replace("num_workers", "num_worker"))
        schema.DatabricksAssetBundles.model_validate(misspelt)


@pytest.mark.parametrize("name", JOBS)
def test_the_current_jobs_api_knows_every_field_and_choice(name):
    assert JobSettings.from_dict(JOBS[name]).as_dict() == JOBS[name]


@pytest.mark.parametrize("name", JOBS)
def test_each_task_is_a_command_on_a_cluster_of_its_job(name, monkeypatch):
    parsed, tasks = [], JOBS[name]["tasks"]
    monkeypatch.setattr("themecast.cli.run_command", lambda command, *_: parsed.append(command))

    for task in tasks:
        main(task["python_wheel_task"]["parameters"])

    assert parsed == [task["task_key"] for task in tasks]
    clusters = {cluster["job_cluster_key"] for cluster in JOBS[name]["job_clusters"]}
    assert {task["job_cluster_key"] for task in tasks} == clusters


@pytest.mark.parametrize("name", JOBS)
def test_every_job_can_train_with_the_example_settings_and_tells_of_a_failure(name):
    job = JOBS[name]
    conf = load_settings(ROOT / "conf" / "databricks.yaml")

    assert conf.training.registry.effective_registry_uri == "databricks-uc"
    assert job["email_notifications"]["on_failure"]
    assert all(task["max_retries"] for task in job["tasks"])
    for cluster in (each["new_cluster"] for each in job["job_clusters"]):
        share = float(cluster["spark_conf"]["spark.task.resource.gpu.amount"])
        assert conf.models.workers <= (cluster["num_workers"] if share == 1 else 1)
        assert cluster["aws_attributes"]["availability"] == "ON_DEMAND"
