"""`themecast demo`: a simulated bank's first nights, through the same steps as a real one."""

import logging
from importlib.resources import files
from pathlib import Path

import yaml

from themecast.simulation import Bank
from themecast.simulation.market import Market
from themecast.steps.base import StepResult
from themecast.steps.simulate import Loop, check_free, verdict
from themecast.tables.decisions import MESSAGES
from themecast.tables.scores import THEME_PREDICTIONS
from themecast.workspace.session import start_spark

log = logging.getLogger(__name__)

BANK = Bank(customers=3_000, days=180, rows_per_customer=80)


def demo(folder: Path, nights: int = 14, bank: Bank = BANK) -> StepResult:
    """Run some nights in a folder. The customers respond to each day's messages.

    The first night's summary is logged as soon as it is done, and the last one's is returned.
    """
    conf, text = folder / "themecast.yaml", files("themecast").joinpath("demo.yaml").read_text()
    check_free(folder, text)
    themes = [campaign["theme"] for campaign in yaml.safe_load(text)["campaigns"]]
    loop = Loop(folder, text, Market(bank, themes, nights), start_spark({}, small=True))
    results = loop.nights(nights)
    first = next(results)
    log.info("%s", first)
    *_, last = first, *results
    workspace, day = loop.workspace, max(loop.comparison.daily)
    lines = [*last.lines, "", *verdict({"themecast": loop.comparison}, nights), ""]

    sent = workspace.collect(MESSAGES, as_of=day).sort_by("message_id").to_pylist()
    for message in sent[:1]:
        customer = message["customer_id"]
        top = workspace.collect(THEME_PREDICTIONS, as_of=day, customer_id=customer).sort_by("rank")
        likely = ", ".join(f"{r['theme']} {r['probability']:.0%}" for r in top[:3].to_pylist())
        lines += [
            f"Customer {customer} will likely spend next on {likely},",
            f"and gets {message['campaign']} by {message['channel']} ({message['send_window']}).",
            f"Ask why: themecast explain --conf {conf} --as-of {day} --customer {customer}",
        ]
    lines += [f"The bank is simulated. Its Delta tables are in {folder}/tables."]
    if page := last.details["report"].get("path"):
        lines += [f"Open the report in a browser: {page}"]
    return StepResult(lines)
