"""From the customers' facts to audited rows: on the driver if they fit its core, else in Spark."""

from __future__ import annotations

import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pyarrow as pa

from themecast.allocation.night import Night, plan_night
from themecast.allocation.records import PlanTotals, record
from themecast.allocation.rules.audit import check_totals
from themecast.allocation.rules.facts import Facts
from themecast.allocation.rules.past import with_past
from themecast.allocation.rules.rulebook import Rulebook
from themecast.allocation.rules.screening import Screening, screen
from themecast.allocation.solver.problem import InMemory
from themecast.allocation.spark.population import MOST_PAIRS, InSpark, pairs_in
from themecast.errors import ThemecastError
from themecast.runtime.files import StoragePath
from themecast.runtime.tasks import total

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Planned:
    """A night that has passed its audit."""

    night: Night
    totals: PlanTotals
    decisions: list[StoragePath] | pa.Table
    """The rows, or Parquet files; as are the messages."""
    messages: list[StoragePath] | pa.Table

    def __post_init__(self) -> None:
        book, totals = self.night.book, self.totals
        paused = {
            name for name, short in zip(book.names, self.night.shortfalls, strict=True) if short
        }
        spend = dict(zip(book.names, totals.costs + totals.rewards, strict=True))
        overall = check_totals(totals.by_campaign, totals.by_channel, spend, book, paused)
        breaches = totals.breaches + overall
        if breaches:
            found = ", ".join(f"{rule} ({count:,})" for rule, count in breaches.items())
            raise ThemecastError(
                f"The plan for {book.as_of} breaks these rules: {found}. Nothing was published. "
                "This is a fault in themecast; please report it with your settings."
            )


def plan(
    facts: DataFrame,
    past: DataFrame,
    size: int,
    book: Rulebook,
    policy_version: str,
    scratch: Callable[[], StoragePath],
) -> Planned:
    """Plan the night for `size` customers. `scratch` gives a folder that the workers share."""
    log.info("Allocating for %s customers", f"{size:,}")
    core = book.conf.allocation.core_size
    if size <= core:
        table = with_past(facts.toArrow(), past.toArrow())
        if pairs_in(table, book) <= MOST_PAIRS:
            return plan_here(table, book, policy_version)

    population = InSpark.lay_out(facts, past, size, book, scratch())
    night, folder = plan_night(population, book), scratch()

    def conclude(table: pa.Table, screening: Screening) -> PlanTotals:
        records = record(Facts(table, book), screening, night, policy_version)
        for name in ("decisions", "messages"):
            file = folder / f"{name}-{screening.block.number}.parquet"
            file.write_table(getattr(records, name), write_statistics=False)
        return records.totals

    totals = total(population.map_screened(conclude))
    decisions, messages = (
        [folder / f"{name}-{number}.parquet" for number in range(population.blocks)]
        for name in ("decisions", "messages")
    )
    return Planned(night, totals, decisions, messages)


def plan_here(table: pa.Table, book: Rulebook, policy_version: str) -> Planned:
    """Plan the night for rows of `FACTS`, without Spark."""
    facts = Facts(table, book)
    screening = screen(facts, 0)
    night = plan_night(InMemory([screening.block]), book)
    records = record(facts, screening, night, policy_version)
    return Planned(night, records.totals, records.decisions, records.messages)
