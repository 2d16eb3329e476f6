"""Writes `workspace.tar.xz` anew: `python -m tests.sample.make`.

The archive stands for the workspaces that users have. After a release, keep it as it is, and add
another when the format's version rises.
"""

import json
import shutil
import sqlite3
import tarfile
import tempfile
from contextlib import closing
from pathlib import Path

from tests.sample.bank import (
    ARCHIVE,
    FIRST,
    LOWEST,
    PEOPLE,
    SECOND,
    SETTINGS,
    cards,
    clicks,
    files_with,
)
from themecast import Themecast
from themecast.config.settings import load_settings
from themecast.tables.runs import RUNS
from themecast.training import embedded
from themecast.workspace import Workspace
from themecast.workspace.session import start_spark

ELSEWHERE = Path("/bank/workspace")


def run_nights(folder):
    """The sources are views, so that no file's path is stored."""
    spark = start_spark({}, small=True)
    dine, shop = SETTINGS["campaigns"]
    conf = SETTINGS | {
        "workspace": folder,
        "customers": {"table": "people"},
        "campaigns": [dine, shop | {"eligibility": f"customer_id != '{LOWEST}'"}],
    }
    for name, rows in {"people": PEOPLE, "clicks": clicks(SECOND)}.items():
        spark.createDataFrame(rows).createTempView(name)
    for night in (FIRST, SECOND):
        spark.createDataFrame(cards(night)).createTempView(export := f"cards_{night:%m%d}")
        conf["transactions"] = {"table": export, "allow_stale": True}
        print(Themecast(conf, spark).nightly(night))
        conf["outcomes"] = SETTINGS["outcomes"] | {"table": "clicks"}


def move_away(folder):
    """Leave no path of this machine, and nothing that a workspace can do without."""
    for name in ("reports", "scratch", "checkpoints"):
        shutil.rmtree(folder / name, ignore_errors=True)
    for path in (folder / ".lock", *folder.glob("mlflow/*.snapshot.json")):
        path.unlink()
    workspace = Workspace(load_settings({"workspace": folder}))
    runs = workspace.collect(RUNS).to_pylist()
    for run in runs:
        texts = json.dumps({name: run[name] for name in ("summary", "details")})
        run |= json.loads(texts.replace(str(folder), str(ELSEWHERE)))
    workspace.overwrite(RUNS, RUNS.rows(runs))
    workspace.upkeep.purge(RUNS)
    embedded.point_at(folder / "mlflow/mlflow.db", (ELSEWHERE / "mlflow/runs").as_uri())
    with closing(sqlite3.connect(folder / "mlflow/mlflow.db", isolation_level=None)) as store:
        default = "UPDATE experiments SET artifact_location = ? WHERE name = 'Default'"
        store.execute(default, [str(ELSEWHERE / "mlruns")])
        store.execute("VACUUM")
    for place in (folder.parent, Path.cwd(), Path.home()):
        assert not (found := files_with(folder, f"{place}/")), f"{place} is named in {found}"


def anonymous(entry):
    return entry.replace(uid=0, gid=0, uname="", gname="", deep=False)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "workspace")
        run_nights(folder)
        move_away(folder)
        with tarfile.open(ARCHIVE, "w:xz") as archive:
            archive.add(folder, "workspace", filter=anonymous)
    print(f"Wrote {ARCHIVE.name}, {ARCHIVE.stat().st_size:,} bytes.")
