"""`themecast demo`: a simulated bank's first nights, through the same steps as a real one."""

import logging
from datetime import timedelta
from importlib.resources import files
from pathlib import Path

import pyarrow.csv

from themecast.config.settings import load_settings
from themecast.errors import ThemecastError
from themecast.simulation import Bank, customers, transactions
from themecast.steps.base import StepResult
from themecast.steps.nightly import nightly
from themecast.workspace import Workspace
from themecast.workspace.session import start_spark
from themecast.workspace.tables.decisions import MESSAGES
from themecast.workspace.tables.scores import THEME_PREDICTIONS

log = logging.getLogger(__name__)

BANK = Bank(customers=1500, days=180, rows_per_customer=80)


def demo(folder: Path, nights: int = 3, bank: Bank = BANK) -> StepResult:
    """Write settings and exports to a folder, and run some nights there."""
    conf, text = folder / "themecast.yaml", files("themecast").joinpath("demo.yaml").read_text()
    is_earlier_demo = (
        conf.is_file() and conf.read_text().partition("\n")[0] == text.partition("\n")[0]
    )
    if folder.exists() and not is_earlier_demo and (folder.is_file() or any(folder.iterdir())):
        raise ThemecastError(f"{folder} is in use. Give --workspace a new or empty folder.")
    spark = start_spark({}, small=True)

    (folder / "exports").mkdir(parents=True, exist_ok=True)
    if not is_earlier_demo:
        conf.write_text(text)
        pyarrow.csv.write_csv(customers(bank), folder / "customers.csv")
    workspace, start, lines = Workspace(load_settings(conf), spark), bank.start, []
    for day in (bank.end + timedelta(night) for night in range(nights)):
        export = folder / "exports" / f"until-{day}.csv"
        if not export.exists():
            log.info("Simulating %s customers' spending up to %s", f"{bank.customers:,}", day)
            pyarrow.csv.write_csv(transactions(bank, None, start, day), export)
        lines += [*nightly(workspace, day).lines, ""]
        start = day

    sent = workspace.collect(MESSAGES, as_of=start).sort_by("message_id").to_pylist()
    for message in sent[:1]:
        customer = message["customer_id"]
        top = workspace.collect(THEME_PREDICTIONS, as_of=start, customer_id=customer).sort_by(
            "rank"
        )
        likely = ", ".join(f"{r['theme']} {r['probability']:.0%}" for r in top[:3].to_pylist())
        lines += [
            f"Customer {customer} will likely spend next on {likely},",
            f"and gets {message['campaign']} by {message['channel']} ({message['send_window']}).",
            f"Ask why: themecast explain --conf {conf} --as-of {start} --customer {customer}",
        ]
    return StepResult([*lines, f"The bank is simulated. Its Delta tables are in {folder}/tables."])
