"""`themecast simulate`: real nights, whose messages change what simulated customers do next."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Mapping, Sequence
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.csv
import yaml
from pydantic import create_model

from themecast.config.base import Section
from themecast.config.load import load_yaml, validate
from themecast.config.settings import Settings, load_settings
from themecast.digests import fingerprint
from themecast.errors import ThemecastError
from themecast.simulation.comparison import Comparison
from themecast.simulation.market import Market
from themecast.simulation.worlds import world_named
from themecast.steps.base import StepResult
from themecast.steps.decisions.decide import check_settings
from themecast.steps.nightly import nightly
from themecast.tables.decisions import MESSAGES
from themecast.workspace import Workspace
from themecast.workspace.session import start_spark

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

log = logging.getLogger(__name__)

LIMITS = {"customers": (100, 100_000), "days": (1, 365), "seed": (0, 2**31)}
"""The driver holds the simulated customers."""
_VARIABLE = (
    *("bandits", "uplift", "allocation", "exploration", "holdout", "caps"),
    *("channels", "send_windows", "quiet_hours", "models", "training"),
)
_Policy = create_model("Policy", __base__=Section, **dict.fromkeys(_VARIABLE, (Any, None)))  # type: ignore[call-overload]


class Loop:
    """One policy's workspace, and the market that its messages go to. A rerun resumes."""

    def __init__(self, folder: Path, settings: str, market: Market, spark: SparkSession) -> None:
        self.folder, path = folder, folder / "themecast.yaml"
        folder.mkdir(parents=True, exist_ok=True)
        if not path.exists():
            path.write_text(settings)
        self.workspace = Workspace(load_settings(path), spark)
        self.comparison = Comparison(
            market, self.workspace.conf, check_settings(self.workspace.conf)
        )

    def nights(self, days: int) -> Iterator[StepResult]:
        """Each day: export what happened, run the night, and deliver its messages."""
        folder, comparison, market = self.folder, self.comparison, self.comparison.market
        _export(market.people, folder / "customers.csv")
        start = market.bank.start
        for night in range(days):
            day = market.bank.end + timedelta(night)
            _export(market.transactions(start, day), folder / "exports" / f"until-{day}.csv")
            if night:
                _export(market.reports(start, day), folder / "outcomes" / f"until-{day}.csv")
            result = nightly(self.workspace, day, allow_stale=True)
            comparison.play(day, self.workspace.collect(MESSAGES, as_of=day).sort_by("message_id"))
            log.info(
                "Night %s of %s is done. The messages so far earn %s, and the expert's %s.",
                night + 1,
                days,
                f"{comparison.earned:,.0f}",
                f"{comparison.expert.earned:,.0f}",
            )
            start = day
            yield result


def simulate(
    folder: Path,
    days: int,
    customers: int,
    seed: int = 0,
    policies: Sequence[Path] = (),
    spark: SparkSession | None = None,
    *,
    world: str = "usual",
    histories: Path | None = None,
) -> StepResult:
    """Run the default policy and these others, each in a subfolder, on the same customers and luck.

    Args:
        policies: YAML files with the settings in which each differs.
        world: One of `simulation.worlds.WORLDS`.
        histories: A Parquet file of real purchases, for a world that runs on them.
    """
    for name, given in {"customers": customers, "days": days, "seed": seed}.items():
        if not LIMITS[name][0] <= given <= LIMITS[name][1]:
            raise ThemecastError("--{} must be from {:,} to {:,}.".format(name, *LIMITS[name]))
    chosen = world_named(world)
    if histories and not chosen.needs_histories:
        raise ThemecastError(f"The {world} world invents its purchases. Leave out --histories.")
    log.info("Simulating the customers")
    market, usual = chosen.build(customers, seed, days, histories)
    settings = {"default": usual}
    for path in policies:
        if path.stem in settings:
            raise ThemecastError(f"{path}: there is a policy named {path.stem!r}. Rename the file.")
        settings[path.stem] = usual | load_yaml(_Policy, path).model_dump(exclude_unset=True)
        check_settings(validate(Settings, settings[path.stem], source=str(path)))
    origin = [market.bank] if world == "usual" else [market.bank, world]
    texts = {
        name: f"# Simulation {fingerprint([*origin, own])}\n{yaml.safe_dump(own, sort_keys=False)}"
        for name, own in settings.items()
    }
    for name, text in texts.items():
        check_free(folder / name, text)

    spark = spark or start_spark({}, small=True)
    comparisons = {}
    for name, text in texts.items():
        log.info("Running the policy %s", name)
        loop = Loop(folder / name, text, market, spark)
        list(loop.nights(days))
        comparisons[name] = loop.comparison
    details = {
        name: {
            "messages": comparison.messages,
            "earned": comparison.earned,
            "expert": comparison.expert.earned,
            "oracle": comparison.oracle.earned,
        }
        for name, comparison in comparisons.items()
    }
    lines = [
        *verdict(comparisons, days),
        f"Each policy's Delta tables are in {folder}/POLICY/tables.",
    ]
    return StepResult(lines, {"days": days, "customers": len(market.people)}, details)


def check_free(folder: Path, settings: str) -> None:
    """Refuse a folder that holds anything but an earlier run, known by its settings' first line."""
    conf = folder / "themecast.yaml"
    is_earlier = conf.is_file() and conf.read_text().startswith(settings.partition("\n")[0])
    is_under_a_file = any(place.is_file() for place in (folder, *folder.parents))
    if is_under_a_file or (folder.exists() and not is_earlier and any(folder.iterdir())):
        raise ThemecastError(f"{folder} is in use. Give --workspace a new or empty folder.")


def verdict(comparisons: Mapping[str, Comparison], days: int) -> list[str]:
    lines = [f"True incremental value over {days} simulated days, net of costs and rewards:"]
    for name, comparison in comparisons.items():
        expert, oracle = comparison.expert.earned, comparison.oracle.earned
        unit = f" {comparison.conf.money_unit}".rstrip()
        ratio = f", {comparison.earned / expert:.2f} times the expert's" if expert > 0 else ""
        lines.append(
            f"  {name}: {comparison.earned:,.0f}{unit} from {comparison.messages:,} "
            f"messages{ratio}. "
            f"The expert earns {expert:,.0f}{unit}, and the oracle {oracle:,.0f}{unit}."
        )
    return [
        *lines,
        "The expert sends to top scores by the best fixed channel, time, offer and slots.",
        "The oracle knows how each customer responds.",
    ]


def _export(rows: pa.Table, path: Path) -> None:
    """Write a file whole, and once."""
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        draft = path.with_name(f"_{path.name}")
        pyarrow.csv.write_csv(rows, draft)
        draft.replace(path)
