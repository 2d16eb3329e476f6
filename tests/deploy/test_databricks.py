"""The wheel on an imitation of Databricks Runtime 17.3 ML: Python 3.12 and its libraries."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from themecast.workspace.session import cache_folder

HERE = Path(__file__).parent
PINNED = HERE.parents[1] / "conf" / "databricks-requirements.txt"
UPGRADED = {"filelock", "fsspec", "plotly"}

pytestmark = pytest.mark.slow


def run(*command, **options):
    clean = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    options["env"] = clean | options.get("env", {})
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-6000:]
    return done.stdout


def spelt(name):
    return name.lower().replace("_", "-")


def installed(python):
    listed = json.loads(run(python, "-m", "pip", "list", "--format", "json"))
    return {spelt(each["name"]): each["version"] for each in listed}


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    base, folder = cache_folder() / "python-3.12", tmp_path_factory.mktemp("runtime")
    if not (base / "bin" / "python").exists():
        run("micromamba", "create", "--yes", "--prefix", base, "-c", "conda-forge", "python=3.12")
    run(base / "bin" / "python", "-m", "venv", folder)
    python, uv = folder / "bin" / "python", Path(sys.executable).with_name("uv")
    run(uv, "pip", "install", "--python", python, "--requirement", HERE / "databricks-17.3.txt")
    return python


def test_the_wheel_leaves_the_runtimes_libraries_alone_and_runs_nights(python, wheel, tmp_path):
    before, install = installed(python), [python, "-m", "pip", "install", "--no-compile", wheel]
    unpinned = json.loads(run(*install, "--quiet", "--dry-run", "--report", "-"))["install"]
    assert {spelt(each["metadata"]["name"]) for each in unpinned} & set(before) == UPGRADED

    run(*install, "--requirement", PINNED)
    changed = {f"{name}=={v}" for name, v in installed(python).items() - before.items()}
    assert {pin for pin in changed if "themecast" not in pin} <= set(PINNED.read_text().split())

    environment = {"PYSPARK_PYTHON": str(python), "PATH": f"{python.parent}:{os.environ['PATH']}"}
    run(python, HERE / "databricks_night.py", "found.json", cwd=tmp_path, env=environment)

    found = json.loads((tmp_path / "found.json").read_text())
    assert len(found["messages"]) == 2 and min(found["messages"]) > 0
    assert found["delivered"] in found["messages"] and found["served"] > 0
