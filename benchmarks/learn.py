"""A night's `learn` with ten million remembered sends. `ratio` is the 30 s target over its time.

python benchmarks/learn.py [--size SENDS] [--folder DIR]

Eight real nights, one cool-down, are decided for a simulated bank. Their rows are repeated to fill
the 84 days that `learn` remembers. The sender reports every delivery and some clicks. The timed
command starts Spark, loads one day's reports, credits one day's purchases and fits the model.
With --folder, a second run times the same workspace again.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from math import ceil
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import yaml

from harness import measure, report
from nightly import export_days
from themecast import Themecast, simulation
from themecast.config.settings import load_settings
from themecast.ingest.themes import builtin_map
from themecast.simulation.catalogue import categories
from themecast.tables.decisions import CAMPAIGNS, MESSAGES
from themecast.tables.learning import SENDS
from themecast.tables.outcomes import OUTCOMES
from themecast.workspace import Workspace

DAYS, REAL_NIGHTS, N_CAMPAIGNS, TARGET_SECONDS = 84, 8, 20, 30
CLICKS = 0.05
SCRIPT = "from themecast.cli import main; main()"


def bank_for(sends: int) -> simulation.Bank:
    """Half a message per customer and day, which the weekly cap can keep up."""
    return simulation.Bank(ceil(2 * sends / DAYS / N_CAMPAIGNS) * N_CAMPAIGNS, 70, 20)


def settings_for(bank: simulation.Bank) -> dict[str, object]:
    popular = np.argsort(-categories().appeal.sum(axis=0))
    themes = dict.fromkeys(builtin_map().label(categories().mcc[at]).theme for at in popular)
    rules = {"quota": ceil(bank.customers / N_CAMPAIGNS / 2), "stop_after_conversion": False}
    return {
        "workspace": "workspace",
        "transactions": {"path": "exports"},
        "customers": "customers.parquet",
        "outcomes": "outcomes/*.parquet",
        "sensitive_themes": "allow",
        "consent": "everyone",
        "training": {"models": ["frequency"], "retrain_days": 1000},
        "report": {"nightly": False},
        "campaigns": [
            {"name": f"campaign-{at}", "theme": theme, "value": 3 + at, **rules}
            for at, theme in enumerate(list(themes)[:N_CAMPAIGNS])
        ],
    }


def export_reports(workspace: Workspace, folder: Path, day: date) -> None:
    sent = workspace.collect(MESSAGES, ["customer_id", "campaign", "send_at"], as_of=day)
    sent = sent.rename_columns({"send_at": "timestamp"})
    clicked = sent.filter(np.random.default_rng(day.toordinal()).random(len(sent)) < CLICKS)
    kinds = {"delivery": sent, "click": clicked}
    parts = [rows.append_column("kind", pa.repeat(kind, len(rows))) for kind, rows in kinds.items()]
    (folder / "outcomes").mkdir(exist_ok=True)
    pq.write_table(pa.concat_tables(parts), folder / "outcomes" / f"{day}.parquet")


def repeat_day(workspace: Workspace, decided: date, day: date) -> None:
    """Publish on `day` what was decided on an earlier one."""
    later = {
        "message_id": lambda ids: pc.binary_join_element_wise(ids, str(day), "-"),
        "send_at": lambda times: pc.add(times, day - decided),
        "expires_at": lambda times: pc.add(times, day - decided),
    }
    for table in (CAMPAIGNS, SENDS, MESSAGES):
        rows = workspace.collect(table, as_of=decided)
        moved = {
            name: move(rows[name]) for name, move in later.items() if name in rows.schema.names
        }
        columns = dict(zip(rows.column_names, rows.columns, strict=True))
        workspace.replace_day(table, day, pa.table(columns | moved))
    workspace.runs.refresh()
    run = workspace.runs.latest("decide", decided)
    assert run
    workspace.runs.record(replace(run, as_of=day, finished_at=datetime.now(UTC)))


def prepare(bank: simulation.Bank, folder: Path) -> None:
    """Leave the workspace as it is just before the last night's `learn`."""
    conf, days = folder / "themecast.yaml", [bank.end + timedelta(n) for n in range(DAYS + 1)]
    conf.write_text(yaml.safe_dump(settings_for(bank)))
    pq.write_table(simulation.customers(bank), folder / "customers.parquet")
    export_days(bank, folder, bank.start, days[-2])
    cast, workspace = Themecast(conf), Workspace(load_settings(conf))
    for night, day in enumerate(days[:-1]):
        if night < REAL_NIGHTS or day == days[-2]:
            run = cast.nightly if night < REAL_NIGHTS else cast.learn
            print(run(day), file=sys.stderr, flush=True)
        if night >= REAL_NIGHTS:
            repeat_day(workspace, days[night % REAL_NIGHTS], day)
        export_reports(workspace, folder, day)
    export_days(bank, folder, days[-2], days[-1])
    cast.ingest()
    shutil.copytree(folder / "workspace", folder / "prepared")


def run(bank: simulation.Bank, folder: Path) -> None:
    if not (folder / "prepared").exists():
        if any(folder.iterdir()):
            sys.exit(f"{folder} is neither empty nor fully prepared. Give --folder another.")
        with measure("preparing"), ProcessPoolExecutor(1, get_context("spawn")) as pool:
            pool.submit(prepare, bank, folder).result()
    shutil.rmtree(folder / "workspace")
    shutil.copytree(folder / "prepared", folder / "workspace")
    conf, day = folder / "themecast.yaml", bank.end + timedelta(DAYS)
    command = [sys.executable, "-c", SCRIPT, "learn", "--conf", str(conf), "--as-of", str(day)]
    with measure("learn") as timed:
        subprocess.run(command, check=True, stdout=sys.stderr)

    workspace, eve = Workspace(load_settings(conf)), day - timedelta(1)
    sent = workspace.collect(MESSAGES, ["message_id"], as_of=eve)["message_id"]
    credited = workspace.collect(OUTCOMES, ["message_id"], day=eve, kind="delivery")["message_id"]
    assert len(sent) and credited.sort().equals(sent.sort())
    sends = pc.sum(workspace.collect(CAMPAIGNS, ["sent"])["sent"]).as_py()
    figures = {"seconds": timed.seconds, "sends": sends, "driver_mb": timed.worker_mb}
    report(TARGET_SECONDS / timed.seconds, timed.peak_mb, **figures)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=10_000_000, help="remembered sends")
    parser.add_argument("--folder", type=Path, help="keeps the prepared workspace")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = (given.folder or Path(temporary)).absolute()
        folder.mkdir(parents=True, exist_ok=True)
        run(bank_for(given.size), folder)


if __name__ == "__main__":
    main()
