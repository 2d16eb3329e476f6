"""Finds the messages that consent, suppression or an unsubscribe has forbidden since `decide`."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import TYPE_CHECKING

from themecast.allocation.rules.rulebook import Rulebook
from themecast.allocation.rules.slots import SLOT_MINUTES
from themecast.config.campaigns import Campaign
from themecast.ingest.text import key

if TYPE_CHECKING:
    from pyspark.sql import Column, DataFrame

_OF_LISTS = ("consent", "quiet", "suppressed", "timezone")


def with_reasons(
    messages: DataFrame, parts: Sequence[DataFrame], book: Rulebook, campaigns: Sequence[Campaign]
) -> DataFrame:
    """The messages, with the `reason` that now forbids each; null where none does.

    Args:
        parts: What the lists say, as `contact_lists` gives it.
        campaigns: All that the messages may name.
    """
    from pyspark.sql import functions as F

    renamed = [part.withColumnsRenamed({n: f"listed_{n}" for n in _OF_LISTS}) for part in parts]
    rows = reduce(lambda rows, part: rows.join(part, "customer_id", "left"), renamed, messages)
    listed = {
        name: F.col(f"listed_{name}") for name in _OF_LISTS if f"listed_{name}" in rows.columns
    }

    everyone = (1 << len(book.channels)) - 1 if book.conf.consent == "everyone" else 0
    consent = F.coalesce(listed.get("consent", F.lit(None)).cast("long"), F.lit(everyone))
    bits = {key(name): F.lit(1 << at) for at, name in enumerate(book.channels)}
    spelt = {name for campaign in campaigns for name in campaign.channels} | {*book.channels}
    bit = _lookup("channel", {name: bits.get(key(name), F.lit(0)) for name in spelt})
    reason = F.when(consent.bitwiseAND(F.coalesce(bit, F.lit(0))) == 0, "consent")
    if "suppressed" in listed:
        reason = reason.when(_is_suppressed(listed["suppressed"], campaigns), "suppression")
    zone = F.coalesce(listed.get("timezone", F.lit(None)), "timezone", F.lit(book.conf.timezone))
    seconds = F.unix_seconds(F.from_utc_timestamp("send_at", zone))
    minute = F.floor(F.pmod(seconds, F.lit(86_400)) / 60)
    if "quiet" in listed:
        slot = F.floor(minute / SLOT_MINUTES).cast("int")
        reason = reason.when(F.bit_get(listed["quiet"].cast("long"), slot) == 1, "quiet hours")
    if "timezone" in listed and (quiet := book.conf.quiet_hours):  # they may have moved
        begun, not_over = minute >= quiet.start, minute < quiet.end
        is_quiet = begun & not_over if quiet.start < quiet.end else begun | not_over
        reason = reason.when(listed["timezone"].isNotNull() & is_quiet, "quiet hours")
    return rows.select(*messages.columns, reason.alias("reason"))


def _is_suppressed(suppressed: Column, campaigns: Sequence[Campaign]) -> Column:
    """Under any name of the message's campaign, or "" for all."""
    from pyspark.sql import functions as F

    def keys(names: Column) -> Column:
        return F.transform(
            names, lambda name: F.lower(F.regexp_replace(name, r"[^\p{L}\p{N}]", ""))
        )

    names: dict[str, set[str]] = {campaign.name: set(campaign.all_names) for campaign in campaigns}
    for campaign in campaigns:
        for name, known in names.items():
            if key(name) in map(key, campaign.all_names):
                known.update(campaign.all_names)
    aliases = _lookup("campaign", {name: F.lit(sorted(known)) for name, known in names.items()})
    own = F.concat(F.array(F.lit(""), F.col("campaign")), F.coalesce(aliases, F.array()))
    return (F.size(suppressed) > 0) & F.arrays_overlap(keys(suppressed), keys(own))


def _lookup(column: str, values: dict[str, Column]) -> Column:
    from pyspark.sql import functions as F

    pairs = (part for name, value in values.items() for part in (F.lit(name), value))
    return F.try_element_at(F.create_map(*pairs), F.col(column))
