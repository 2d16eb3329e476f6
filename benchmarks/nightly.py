"""A steady-state night, from new rows to published messages, beside the glued pipeline of glue.py.

--size is the number of customers, each with about 100 transactions over a year. Each side is a
fresh process, Spark's start included, and ours is `themecast nightly` with default settings.
`ratio` leaves out our report, which is written after the messages are out.
--nights is the number of nights before the timed one. --keep DIR holds the bank for another run,
which times its next night. --alone leaves the baseline out.

--backend catalog delta s3 runs the same nights in a folder and in each of these, in place of the
baseline, and checks that all publish the same messages. `delta` is a catalog whose source is a
Delta table. `times_folder` has the slowdowns, and `ratio` is one over the worst.
"""

import argparse
import json
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from datetime import date, timedelta
from multiprocessing import get_context
from pathlib import Path
from typing import Any
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import yaml
from deltalake import DeltaTable

from backends import BACKENDS, Folder
from harness import Measurement, measure, report
from themecast import Themecast
from themecast.config.settings import load_settings
from themecast.simulation import Bank, transactions
from themecast.tables.decisions import MESSAGES
from themecast.tables.scores import THEME_PREDICTIONS
from themecast.workspace import Workspace
from themecast.workspace.session import start_spark

CAMPAIGNS = 20
TRAINED_ON = 2_000
CUSTOMERS_PER_FILE = 25_000
STEPS = ("ingest", "features", "score", "learn", "decide", "report")


def export(bank: Bank, folder: Path, customers: range, start: date, end: date) -> Path:
    """The file is named as Spark names a part, so those of the same days make one export."""
    path = folder / f"part-{customers.start:09d}-{UUID(int=start.toordinal())}.parquet"
    folder.mkdir(parents=True, exist_ok=True)
    pq.write_table(transactions(bank, customers, start, end).drop_columns("transaction_id"), path)
    return path


def export_days(bank: Bank, folder: Path, start: date, end: date) -> list[Path]:
    """Everyone's rows, in files of a few million."""
    size = CUSTOMERS_PER_FILE * bank.days // (end - start).days
    parts = [range(bank.customers)[n : n + size] for n in range(0, bank.customers, size)]
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        files = [pool.submit(export, bank, folder / "exports", part, start, end) for part in parts]
    return [file.result() for file in files]


def shared_exports(bank: Bank, folder: Path, start: date, end: date) -> list[Path]:
    """Made once for all backends."""
    own = folder / "days" / str(start)
    return sorted(own.glob("exports/*")) or export_days(bank, own, start, end)


def dataset_of(table: Path) -> ds.Dataset:
    return ds.dataset(DeltaTable(table).file_uris())


def prepare(bank: Bank, folder: Path, model: str) -> None:
    """What the backends share: a champion, and settings with 20 campaigns."""
    conf = {
        "sensitive_themes": "allow",
        "consent": "everyone",
        # The model's size matters, not its fit, and neither side retrains.
        "models": {"transformer": {"epochs": 1, "examples_per_epoch": 20_000}},
        "training": {"retrain_days": 1000, "models": [model]},
    }
    few = folder / "few"
    export(bank, few / "exports", range(TRAINED_ON), bank.start, bank.end)
    cast = Themecast(conf | {"workspace": few, "transactions": few / "exports"}, start_spark({}))
    cast.ingest()
    cast.train(bank.end, model=model)
    themes = cast.table("themes").orderBy("theme_id").limit(CAMPAIGNS).collect()
    random = np.random.default_rng(0)
    conf["campaigns"] = [
        {
            "name": f"campaign-{row.theme_id}",
            "theme": row.theme,
            "value": round(random.uniform(3, 30), 2),
            # Half a message per customer and day, which the weekly cap can keep up.
            "quota": int(random.uniform(0.5, 1.5) * bank.customers / CAMPAIGNS / 2),
        }
        for row in themes
    ]
    (folder / "shared.yaml").write_text(yaml.safe_dump(conf))


def run_night(conf: Path, day: date, statements: list[str]) -> None:
    """In a process that is kept from night to night."""
    os.chdir(conf.parent)
    workspace = Workspace(load_settings(conf))
    for statement in statements:
        workspace.spark.sql(statement)
    print(Themecast(conf).nightly(day), file=sys.stderr, flush=True)


def facts_of(conf: Path, day: date) -> dict[str, Any]:
    os.chdir(conf.parent)
    workspace = Workspace(load_settings(conf))
    runs = [run for name in STEPS if (run := workspace.runs.latest(name))]
    messages = workspace.collect(MESSAGES, ["message_id", "channel"], as_of=day)
    return {
        "messages": len(messages),
        "sent": set(zip(*messages.to_pydict().values(), strict=True)),
        "steps": {run.step: round(run.seconds, 1) for run in runs},
    }


def timed(label: str, *command: object, cwd: Path | None = None) -> Measurement:
    with measure(label) as result:
        subprocess.run([str(part) for part in command], stdout=sys.stderr, check=True, cwd=cwd)
    return result


def next_night(
    bank: Bank, backend: Folder, nights: int
) -> tuple[date, Measurement, dict[str, Any]]:
    """Time a night in a fresh process, once there are a year's history and some nights."""
    folder = backend.folder.parent
    conf, done = backend.folder / "themecast.yaml", backend.folder / "last-night"
    shared = yaml.safe_load((folder / "shared.yaml").read_text())
    conf.write_text(yaml.safe_dump(shared | backend.settings()))
    if not done.exists():
        backend.add_models(folder / "few/mlflow")
        with ProcessPoolExecutor(1, get_context("spawn")) as driver:
            for night in range(nights):
                day = bank.end + timedelta(night)
                start = day - timedelta(1) if night else bank.start
                backend.receive(shared_exports(bank, folder, start, day))
                driver.submit(run_night, conf, day, [] if night else backend.setup_sql()).result()
        done.write_text(str(day))
    day = date.fromisoformat(done.read_text()) + timedelta(1)
    backend.receive(shared_exports(bank, folder, day - timedelta(1), day))
    command = Path(sys.executable).with_name("themecast"), "nightly", "--conf", conf
    result = timed(backend.folder.name, *command, "--as-of", day, cwd=backend.folder)
    done.write_text(str(day))
    return day, result, apart(facts_of, conf, day)


def lay_out_glue(folder: Path, as_of: date, new_rows: Path) -> None:
    """Give the baseline the same tables, model and campaigns."""
    from glue import Job
    from themecast.features.events import ThemeNames
    from themecast.steps.models.champion import champion
    from themecast.steps.sources.ingest import theme_names

    workspace, glue = Workspace(load_settings(folder / "themecast.yaml")), folder / "glue"
    shutil.rmtree(glue, ignore_errors=True)
    for name in ("transactions", "messages", "outcomes"):
        shutil.copytree(folder / "workspace/tables" / name, glue / name, copy_function=os.link)
    columns = ["category", "merchant_raw", "merchant_id", "theme", "theme_id"]
    batches = dataset_of(glue / "transactions").head(3_000_000, columns=columns)
    pq.write_table(batches.group_by(columns).aggregate([]), glue / "labels")
    job = Job(
        as_of,
        str(new_rows),
        yaml.safe_load((folder / "themecast.yaml").read_text())["campaigns"],
        champion(workspace, as_of).files,
        ThemeNames(theme_names(workspace)),
        workspace.conf.features.retention(),
    )
    (glue / "job.pickle").write_bytes(pickle.dumps(job))


def check(workspace: Workspace, glue: Path, as_of: date, value: float) -> None:
    """The same top probability wherever both saw the whole history, and about the same value."""
    import pyarrow.compute as pc

    def read(name: str, **columns: pc.Expression) -> pa.Table:
        wanted = {"customer_id": pc.field("customer_id"), **columns}
        return dataset_of(glue / name).to_table(columns=wanted)

    theirs = read("predictions", theirs=pc.list_element(pc.field("next"), 0))
    theirs = theirs.join(
        read("features", n=pc.list_value_length(pc.field("sequence"))), "customer_id"
    )
    ours = workspace.collect(THEME_PREDICTIONS, ["customer_id", "probability"], as_of=as_of, rank=1)
    both = theirs.filter(pc.field("n") < 100).join(ours, "customer_id")
    assert len(both) > len(ours) / 4
    assert np.isclose(both["theirs"], both["probability"], 0, 1e-4).mean() > 0.999
    # The baseline scores longer histories a little differently.
    np.testing.assert_allclose(
        workspace.runs.latest("decide").details["optimal_value"], value, 0.05
    )


def apart(function: Callable[..., Any], *arguments: object) -> Any:
    """Run in a process of its own, so that its memory and its JVM are gone afterwards."""
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def beside_backends(bank: Bank, folder: Path, nights: int, names: list[str]) -> None:
    seconds, facts, peak = {}, {}, 0
    for name in dict.fromkeys(["folder", *names]):
        with (backend := BACKENDS[name](folder / name)).running():
            _, result, facts[name] = next_night(bank, backend, nights)
        seconds[name], peak = result.seconds, max(peak, result.peak_mb)
        # A score's last digit depends on its batch, which can swap a message at a quota's edge.
        differing = facts[name]["sent"] ^ facts["folder"]["sent"]
        assert len(differing) <= facts["folder"]["messages"] / 5_000, name
    slowdowns = {name: round(seconds[name] / seconds["folder"], 2) for name in names}
    report(
        1 / max(slowdowns.values()),
        peak,
        customers=bank.customers,
        messages=facts["folder"]["messages"],
        seconds=seconds,
        times_folder=slowdowns,
        steps={name: found["steps"] for name, found in facts.items()},
    )


def beside_glue(bank: Bank, shared: Path, nights: int, alone: bool) -> None:
    folder = shared / "folder"
    if not alone:  # it needs the tables as they stand before the timed night
        if not (folder / "last-night").exists():
            next_night(bank, Folder(folder), max(nights - 1, 1))
        day = date.fromisoformat((folder / "last-night").read_text()) + timedelta(1)
        apart(lay_out_glue, folder, day, *shared_exports(bank, shared, day - timedelta(1), day))
    day, ours, facts = next_night(bank, Folder(folder), nights)
    figures = {
        "customers": bank.customers,
        "transactions": DeltaTable(folder / "workspace/tables/transactions").count(),
        "messages": facts["messages"],
        "seconds": ours.seconds,
        "steps": facts["steps"],
    }
    if alone:
        return print(json.dumps({"peak_memory_mb": ours.peak_mb, **figures}))
    theirs = timed("glue", sys.executable, Path(__file__).with_name("glue.py"), folder / "glue")
    result = json.loads((folder / "glue/result.json").read_text())
    workspace = Workspace(load_settings(folder / "themecast.yaml"))
    check(workspace, folder / "glue", day, result["value"])
    report(
        theirs.seconds / (ours.seconds - facts["steps"]["report"]),
        ours.peak_mb,
        **figures,
        ratio_with_report=round(theirs.seconds / ours.seconds, 2),
        baseline_seconds=theirs.seconds,
        baseline_steps=result["steps"],
        baseline_peak_mb=theirs.peak_mb,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, help="300,000, or with --backend 100,000")
    parser.add_argument("--nights", type=int, help="8, or with --backend 3")
    parser.add_argument("--model", default="transformer")
    parser.add_argument("--backend", nargs="+", choices=BACKENDS)
    parser.add_argument("--keep", type=Path)
    parser.add_argument("--alone", action="store_true")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = (given.keep or Path(scratch)).absolute()
        bank = Bank(customers=given.size or (100_000 if given.backend else 300_000))
        if not (folder / "shared.yaml").exists():
            apart(prepare, bank, folder, given.model)
        if given.backend:
            beside_backends(bank, folder, given.nights or 3, given.backend)
        else:
            beside_glue(bank, folder, given.nights or 8, given.alone)
