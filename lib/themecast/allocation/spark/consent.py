"""Reads the consent list: which channels each customer has agreed to, and their quiet hours.

Three shapes work: ids alone; a `channel` and a `consent` column, either or both; or a yes/no
column for each channel. A blank is a no, and a no beats any yes.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import reduce
from operator import add
from typing import TYPE_CHECKING

from themecast.allocation.rules.slots import SLOT_MINUTES, SLOTS
from themecast.config.lists import ConsentSource
from themecast.errors import ThemecastError, did_you_mean
from themecast.ingest.fields import Field
from themecast.ingest.files import find_exports
from themecast.ingest.lists import read_list
from themecast.ingest.plan import Plan, plan_for
from themecast.ingest.text import key, mask
from themecast.quoting import quoted

if TYPE_CHECKING:
    from pyspark.sql import Column, DataFrame, SparkSession

CUSTOMER = Field("customer_id", "id", required=True, spellings=("customer",))

_YES = ("yes", "y", "true", "t", "1", "1.0", "granted", "opted in", "opt in", "opt-in")
_NO = ("no", "n", "false", "f", "0", "0.0", "withdrawn", "opted out", "opt out", "opt-out")
_ABOUT_CONSENT = ("channel", "consent", "opt", "subscri", "permission", "donot")
"""A column whose name holds one of these, or a channel's name, may hold a no."""
_QUIET = ("quiet_start", "quiet_end")
_CLOCK = r"^([01]?\d|2[0-4])(?::([0-5]\d)(?::00)?)?$"


def check_consent(source: ConsentSource, channels: Sequence[str]) -> None:
    """Refuse a missing file, or columns that leave consent in doubt, without Spark."""
    fields = _fields(source, channels)
    for export in find_exports(source):
        if export.paths:
            _columns_of(plan_for(export, source, fields), source, channels)


def read_consent(spark: SparkSession, source: ConsentSource, channels: Sequence[str]) -> DataFrame:
    """A row per listed customer: `consent` and `quiet`, as in `FACTS`."""
    from pyspark.sql import functions as F

    from themecast.ingest.scan import spark_plan

    fields = _fields(source, channels)
    plans = [spark_plan(spark, export, source, fields, "UTC") for export in find_exports(source)]
    present = {name for plan in plans for name in _columns_of(plan, source, channels)}
    rows = read_list(spark, source, fields)
    cells = {name: F.lower(F.col(quoted(name))) for name in sorted(present)}
    _refuse_bad_cells(rows, cells, source, channels)

    def agreed(channel: str) -> Column:
        answers = [cells[name].isin(*_YES) for name in ("consent", channel) if name in cells]
        yes = reduce(
            lambda a, b: a & b, answers, F.lit(channel in cells or not present & {*channels})
        )
        concerns = F.lit(True)
        if "channel" in cells:
            concerns = F.arrays_overlap(
                _channel_keys(cells["channel"]), F.lit([key(channel), "all"])
            )
        return F.bool_and(F.when(concerns, F.coalesce(yes, F.lit(False))))

    bits = [F.when(agreed(name), 1 << at).otherwise(0) for at, name in enumerate(channels)]
    quiet = F.bit_or(_quiet_slots(*(cells[n] for n in _QUIET))) if _QUIET[0] in cells else F.lit(0)
    return rows.groupBy("customer_id").agg(reduce(add, bits).alias("consent"), quiet.alias("quiet"))


def _fields(source: ConsentSource, channels: Iterable[str]) -> list[Field]:
    says_yes = ("consented", "has consent", "marketing consent", "opt in", "opted in")
    fields = [
        CUSTOMER,
        Field("channel", spellings=("channels",)),
        Field("consent", spellings=says_yes),
        *map(Field, _QUIET),
        *map(_channel_field, channels),
    ]
    names = [field.name for field in fields]
    for name in source.columns:
        if name not in names:
            hint = did_you_mean(name, names) or f" Ours are {', '.join(names)}."
            raise ThemecastError(f"settings: consent.columns: unknown column {name!r}.{hint}")
    return [field for field in fields if field is CUSTOMER or source.columns.get(field.name) != ()]


def _channel_field(name: str) -> Field:
    return Field(name, spellings=(f"{name} consent", f"{name} opt in"))


def _columns_of(plan: Plan, source: ConsentSource, channels: Sequence[str]) -> set[str]:
    """The fields that an export has, beside the id."""
    found, name = plan.layout.positions, plan.export.name
    unread = [c for at, c in enumerate(plan.layout.header) if c and at not in found.values()]
    if unread and not (source.listed_means_yes or {"consent", *channels} & set(found)):
        raise ThemecastError(
            f"{name} has the column {mask(unread[0])!r}, but none that says who has consented. "
            "Name the yes/no column, as in `consent: {path: ..., columns: {consent: Opted in}}`, "
            "or add `listed_means_yes: true` if everyone listed has."
        )
    waived = {
        *map(key, source.other_columns),
        *(key(ours) for ours, theirs in source.columns.items() if not theirs),
        *(spelt for channel in source.other_channels for spelt in _channel_field(channel).keys),
    }
    words = [*_ABOUT_CONSENT, *map(key, channels)]
    if doubts := [c for c in unread if key(c) not in waived and any(w in key(c) for w in words)]:
        raise ThemecastError(
            f"{name} has columns that may hold a no, but would not be read: "
            f"{', '.join(repr(mask(column)) for column in doubts)}. Under `consent.columns`, map "
            "one that names a channel to `channel`, and one whose yes means agreed to `consent` "
            f"or to {', '.join(channels)}. Reverse an opt-out column in the export. List those "
            "that do not bear on consent under `consent.other_columns`."
        )
    if sum(column in found for column in _QUIET) == 1:
        raise ThemecastError(f"{name} needs both quiet_start and quiet_end, or neither.")
    return set(found) - {"customer_id"}


def _refuse_bad_cells(
    rows: DataFrame, cells: dict[str, Column], source: ConsentSource, channels: Sequence[str]
) -> None:
    """The message shows no cell: a column named `email` may well hold addresses."""
    from pyspark.sql import functions as F

    place, faults = source.table or ", ".join(source.path), {}
    for name, cell in cells.items():
        if name == "channel":
            faults["has no channel. Name one, or write `all`"] = cell.isNull()
            # A "no" to a channel under another name must not be lost.
            known = F.lit([*map(key, [*channels, *source.other_channels]), "all"])
            fix = "Rename it, write `all`, or list it under `other_channels` if it is not ours"
            unknown = F.size(F.array_except(_channel_keys(cell), known)) > 0
            faults[f"has a channel that is none of {', '.join(channels)}. {fix}"] = unknown
        elif name in _QUIET:
            unpaired = cells[_QUIET[0]].isNull() != cells[_QUIET[1]].isNull()
            faults[f"needs a 24-hour time, such as 21:00, in {name}"] = (
                ~cell.rlike(_CLOCK) | unpaired
            )
        else:
            fix = f"If that column is not about consent, set `columns: {{{name}: []}}`"
            faults[f"has neither yes nor no in {name!r}. {fix}"] = ~cell.isin(*_YES, *_NO)
    if faults:
        firsts = rows.agg(*(F.min(F.when(bad, F.col("customer_id"))) for bad in faults.values()))
        for fault, customer in zip(faults, firsts.collect()[0], strict=True):
            if customer:
                raise ThemecastError(f"{place}: the row of customer {mask(customer)!r} {fault}.")


def _channel_keys(cell: Column) -> Column:
    from pyspark.sql import functions as F

    listed = F.regexp_replace(cell, r"^[\s,;|/]+|[\s,;|/]+$", "")
    return F.split(F.regexp_replace(listed, r"[^\p{L}\p{N},;|/]", ""), "[,;|/]")


def _quiet_slots(start: Column, end: Column) -> Column:
    """A bit for each slot that the quiet hours touch."""
    from pyspark.sql import functions as F

    def minutes(clock: Column) -> Column:
        hour, minute = (F.lpad(F.regexp_extract(clock, _CLOCK, n), 2, "0") for n in (1, 2))
        return F.least(60 * hour.cast("int") + minute.cast("int"), F.lit(24 * 60))

    def below(slot: Column) -> Column:
        return F.pow(2, slot).cast("long") - 1

    first, last = minutes(start), minutes(end)
    since = (1 << SLOTS) - 1 - below(F.floor(first / SLOT_MINUTES))
    until = below(F.ceil(last / SLOT_MINUTES))
    return F.when(first < last, since.bitwiseAND(until)).when(first > last, since.bitwiseOR(until))
