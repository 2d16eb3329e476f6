"""From the customers' facts to audited rows: on the driver if they fit its core, else in Spark."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from operator import add
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.parquet as pq

from themecast.allocation.night import Night, plan_night
from themecast.allocation.records import PlanTotals, record
from themecast.allocation.rules.audit import check_totals
from themecast.allocation.rules.facts import Facts
from themecast.allocation.rules.past import with_past
from themecast.allocation.rules.rulebook import Rulebook
from themecast.allocation.rules.screening import screen
from themecast.allocation.solver.problem import InMemory
from themecast.allocation.spark.population import InSpark
from themecast.atomic import atomic_write
from themecast.errors import ThemecastError

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


@dataclass(frozen=True)
class Planned:
    """A night that has passed its audit."""

    night: Night
    totals: PlanTotals
    decisions: Path | pa.Table
    """The rows, or a folder of Parquet files; as are the messages."""
    messages: Path | pa.Table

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
    scratch: Callable[[], Path],
) -> Planned:
    """Plan the night for `size` customers. `scratch` gives a folder that the workers share."""
    if size <= book.conf.allocation.core_size:
        return plan_here(with_past(facts.toArrow(), past.toArrow()), book, policy_version)

    population = InSpark.lay_out(facts, past, size, book, scratch())
    night = plan_night(population, book)
    folders = {name: scratch() for name in ("decisions", "messages")}

    def conclude(table: pa.Table, number: int) -> PlanTotals:
        records = record(Facts(table, book), number, night, policy_version)
        for name, folder in folders.items():
            with atomic_write(folder / f"{number}.parquet") as draft:
                pq.write_table(getattr(records, name), draft, write_statistics=False)
        return records.totals

    totals = reduce(add, population.map_facts(conclude))
    return Planned(night, totals, **folders)


def plan_here(table: pa.Table, book: Rulebook, policy_version: str) -> Planned:
    """Plan the night for rows of `FACTS`, without Spark."""
    facts = Facts(table, book)
    night = plan_night(InMemory([screen(facts, 0).block]), book)
    records = record(facts, 0, night, policy_version)
    return Planned(night, records.totals, records.decisions, records.messages)
