"""A whole later night with 1,000 campaigns, each open to 2% of the customers, beside one with 20.

The 20 are those of nightly.py, which are open to everyone. Both sets have the same total quota.
"""

import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import yaml

from backends import Folder
from harness import report
from nightly import apart, next_night, prepare
from themecast.simulation import Bank, customers

CAMPAIGNS = 1_000
ATTRIBUTES = ("area", "branch", "tenure", "balance_band", "risk_band")
"""Each is uniform from 0 to 999."""
WIDTH = 20
MOST_TIMES = 4


def many_campaigns(few: list[dict], size: int) -> list[dict]:
    """On the same themes. Each has an audience of its own, by a range of one attribute."""
    random = np.random.default_rng(0)
    return [
        {
            "name": f"campaign-{n}",
            "theme": few[n % len(few)]["theme"],
            "value": round(random.uniform(3, 30), 2),
            "quota": int(random.uniform(0.5, 1.5) * size / CAMPAIGNS / 2),
            "eligibility": f"{ATTRIBUTES[n % 5]} BETWEEN {low} AND {low + WIDTH - 1}",
        }
        for n, low in enumerate(random.integers(1_001 - WIDTH, size=CAMPAIGNS))
    ]


def compare_nights(bank: Bank, nights: int, model: str, keep: Path | None) -> None:
    """The ratio is above 1 where the night with 1,000 takes under four times as long."""
    with tempfile.TemporaryDirectory() as scratch:
        folder, results = (keep or Path(scratch)).absolute(), {}
        shared, few = folder / "shared.yaml", folder / "few.yaml"
        if not few.exists():
            apart(prepare, bank, folder, model)
            shared.rename(few)
        ids, random = customers(bank)["customer_id"], np.random.default_rng(1)
        attributes = {name: random.integers(1_000, size=len(ids)) for name in ATTRIBUTES}
        if not (listed := folder / "customers.parquet").exists():
            pq.write_table(pa.table({"customer_id": ids, **attributes}), listed)
        conf = yaml.safe_load(few.read_text()) | {"customers": str(listed)}
        for campaigns in (many_campaigns(conf["campaigns"], bank.customers), conf["campaigns"]):
            shared.write_text(yaml.safe_dump(conf | {"campaigns": campaigns}))
            with (backend := Folder(folder / f"{len(campaigns)}-campaigns")).running():
                _, run, facts = next_night(bank, backend, nights)
            results[len(campaigns)] = vars(run) | {n: facts[n] for n in ("messages", "steps")}
    many, usual = results.values()
    times = round(many["seconds"] / usual["seconds"], 2)
    report(MOST_TIMES / times, many["peak_mb"], times=times, customers=bank.customers, by=results)
