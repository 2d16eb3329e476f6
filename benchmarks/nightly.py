"""A steady-state night, from new rows to published messages, beside the glued pipeline of glue.py.

--size is the number of customers, each with about 100 transactions over a year. Each side is a
fresh process, Spark's start included, and ours is `themecast nightly` with default settings.
`ratio` leaves out our report, which is written after the messages are out.
--nights is the number of nights before the timed one. --keep DIR holds the bank for another run,
which times its next night. --alone leaves the baseline out.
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
import pyarrow.parquet as pq
import yaml
from deltalake import DeltaTable

from harness import measure, report
from themecast import Themecast
from themecast.config.settings import load_settings
from themecast.runtime.bucket_files import dataset_of
from themecast.simulation import Bank, transactions
from themecast.tables.scores import THEME_PREDICTIONS
from themecast.workspace import Workspace
from themecast.workspace.session import start_spark

CAMPAIGNS = 20
TRAINED_ON = 2_000
CUSTOMERS_PER_FILE = 25_000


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


def prepare(bank: Bank, folder: Path, nights: int) -> None:
    """A year's history, a champion, 20 campaigns and some nights of messages."""
    conf = {
        "workspace": str(folder / "workspace"),
        "transactions": {"path": str(folder / "exports")},
        "sensitive_themes": "allow",
        "consent": "everyone",
        # The model's size matters, not its fit, and neither side retrains.
        "models": {"transformer": {"epochs": 1, "examples_per_epoch": 20_000}},
        "training": {"retrain_days": 1000},
    }
    few = folder / "few"
    export(bank, few / "exports", range(TRAINED_ON), bank.start, bank.end)
    cast = Themecast(conf | {"workspace": few, "transactions": few / "exports"}, start_spark({}))
    cast.ingest()
    cast.train(bank.end, model="transformer")
    shutil.copytree(few / "mlflow", folder / "workspace/mlflow")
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
    (folder / "themecast.yaml").write_text(yaml.safe_dump(conf))

    history = export_days(bank, folder, bank.start, bank.end)
    cast = Themecast(folder / "themecast.yaml")
    for night in range(nights):
        day = bank.end + timedelta(night)
        if night:
            export_days(bank, folder, day - timedelta(1), day)
        print(cast.nightly(day), file=sys.stderr, flush=True)
    for file in history:
        file.unlink()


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
    batches = dataset_of(str(glue / "transactions")).head(3_000_000, columns=columns)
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
        return dataset_of(str(glue / name)).to_table(columns=wanted)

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


def apart(function: Callable[..., None], *arguments: object) -> None:
    """Run in a process of its own, so that its memory and its JVM are gone afterwards."""
    process = get_context("spawn").Process(target=function, args=arguments)
    process.start()
    process.join()
    assert process.exitcode == 0


def main(bank: Bank, folder: Path, nights: int, alone: bool) -> None:
    conf = folder / "themecast.yaml"
    if not conf.exists():
        apart(prepare, bank, folder, nights)
    workspace = Workspace(load_settings(conf))
    as_of = workspace.runs.last_day("decide") + timedelta(1)
    (new_rows,) = export_days(bank, folder, as_of - timedelta(1), as_of)

    def timed(label: str, *command: object) -> Any:
        with measure(label) as result:
            subprocess.run([str(part) for part in command], stdout=sys.stderr, check=True)
        return result

    if not alone:
        apart(lay_out_glue, folder, as_of, new_rows)
    command = Path(sys.executable).with_name("themecast")
    ours = timed("ours", command, "nightly", "--conf", conf, "--as-of", as_of)
    workspace.runs.refresh()
    runs = {
        name: workspace.runs.latest(name)
        for name in ("ingest", "features", "score", "learn", "decide", "report")
    }
    figures = {
        "customers": bank.customers,
        "transactions": DeltaTable(folder / "workspace/tables/transactions").count(),
        "messages": runs["decide"].counts["messages"],
        "seconds": ours.seconds,
        "steps": {name: round(run.seconds, 1) for name, run in runs.items()},
    }
    if alone:
        return print(json.dumps({"peak_memory_mb": ours.peak_mb, **figures}))
    theirs = timed("glue", sys.executable, Path(__file__).with_name("glue.py"), folder / "glue")
    result = json.loads((folder / "glue/result.json").read_text())
    check(workspace, folder / "glue", as_of, result["value"])
    report(
        theirs.seconds / (ours.seconds - runs["report"].seconds),
        ours.peak_mb,
        **figures,
        ratio_with_report=round(theirs.seconds / ours.seconds, 2),
        baseline_seconds=theirs.seconds,
        baseline_steps=result["steps"],
        baseline_peak_mb=theirs.peak_mb,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=300_000)
    parser.add_argument("--nights", type=int, default=8)
    parser.add_argument("--keep", type=Path)
    parser.add_argument("--alone", action="store_true")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = (given.keep or Path(scratch)).absolute()
        main(Bank(customers=given.size), folder, given.nights, given.alone)
