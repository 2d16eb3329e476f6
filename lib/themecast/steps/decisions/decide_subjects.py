"""Checks the merchants that campaigns name, and guards against a theme that was forgotten."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from datetime import date, datetime, timedelta

from themecast.causal.wording import listed as some_of
from themecast.config.base import listed
from themecast.config.campaigns import Campaign, one_or_several
from themecast.config.subjects import NO_THEME, Subject, says_no_theme
from themecast.errors import ThemecastError
from themecast.ingest.text import key
from themecast.steps.sources.outputs import allowed
from themecast.subjects.names import Merchant, MerchantFinder, spellings
from themecast.tables.decisions import CAMPAIGNS
from themecast.tables.ingest import TRANSACTIONS
from themecast.workspace import Workspace

PILOT_QUOTA = 100
"""For a campaign that may only have forgotten its theme, and would go to everyone."""
_RECENT = timedelta(90)
_MOST_MERCHANTS = 100_000
"""The commonest are searched for a name that is not stored as it was written or cleaned."""


def merchant_finder(
    workspace: Workspace, names: Iterable[str], as_of: date | None = None
) -> MerchantFinder:
    """One that knows these names, if they exist, and else also the merchants that may be meant.

    Given a day, the months before it are tried first, which spares reading the whole history.
    """
    written = spellings(names)
    if not written:
        return MerchantFinder([])
    wanted = sorted({each for own in written.values() for each in own})
    for since in (workspace.start_of(as_of - _RECENT), None) if as_of else (None,):
        named = _merchants(workspace, wanted, since)
        stored = {merchant.name for merchant in named}
        if all(stored.intersection(own) for own in written.values()):
            return MerchantFinder(named)
    return MerchantFinder([*_merchants(workspace), *named])


def with_merchants(
    workspace: Workspace, as_of: date, campaigns: Sequence[Campaign]
) -> tuple[Campaign, ...]:
    """The campaigns with their merchants' cleaned names. One error has all that are wrong."""
    finder = merchant_finder(workspace, (name for c in campaigns for name in c.merchants), as_of)
    spelt, faults = list(campaigns), []
    for at, campaign in enumerate(campaigns):
        try:
            if campaign.merchant:
                names = finder.spell(listed(campaign.merchant), f"Campaign {campaign.name!r}")
                spelt[at] = campaign.model_copy(update={"merchant": one_or_several(names)})
        except ThemecastError as error:
            if not (campaign.end and campaign.end < as_of):
                faults.append(str(error))
    if faults:
        raise ThemecastError("\n".join(faults))
    return tuple(spelt)


def with_pilots(
    workspace: Workspace, as_of: date, campaigns: Sequence[Campaign]
) -> tuple[tuple[Campaign, ...], list[str]]:
    """The campaigns, with a small quota for any whose theme may have been forgotten; and notes.

    One that had a theme on the last decided day, and does not say `theme: none`, is refused.
    """
    themeless = [c for c in campaigns if c.subject == NO_THEME and c.runs_on(as_of)]
    unsaid = [c for c in themeless if not says_no_theme(c.theme)]
    _refuse_lost_themes(workspace, as_of, unsaid)
    open_to_all = [c for c in unsaid if not c.is_targeted]
    pilots = [c.name for c in open_to_all if c.quota is None and c.budget is None and not c.minimum]
    notes = []
    if open_to_all:
        limit = f" Until then, {some_of(pilots)}: at most {PILOT_QUOTA} a day." if pilots else ""
        notes.append(
            f"ALERT: No theme and no audience, so anyone may get it: "
            f"{some_of([c.name for c in open_to_all])}. Give it a `theme`, or write `theme: none` "
            f"if that is meant.{limit}"
        )
    if themeless and not workspace.conf.outcomes.is_reported:
        notes.append(
            f"{some_of([c.name for c in themeless])}: with no theme, values stay assumed until "
            "conversions are reported. Name their files under `outcomes.path`."
        )
    limited = {"quota": PILOT_QUOTA}
    return tuple(c.model_copy(update=limited) if c.name in pilots else c for c in campaigns), notes


def _refuse_lost_themes(workspace: Workspace, as_of: date, campaigns: Sequence[Campaign]) -> None:
    day = workspace.runs.last_day("decide", before=as_of) if campaigns else None
    rows = workspace.collect(CAMPAIGNS, ["campaign", "rules"], as_of=day).to_pylist() if day else []
    then = {key(row["campaign"]): Subject.of(json.loads(row["rules"])) for row in rows}
    faults = [
        f"Campaign {campaign.name!r} was about {subject.name!r} on {day}, and now has no theme. "
        "Put it back, or write `theme: none` if that is meant."
        for campaign in campaigns
        for name in campaign.all_names
        if (subject := then.get(key(name))) and subject.topics
    ]
    if faults:
        raise ThemecastError("\n".join(faults))


def _merchants(
    workspace: Workspace, names: Sequence[str] | None = None, since: datetime | None = None
) -> list[Merchant]:
    """Those of these names, or else the commonest."""
    from pyspark.sql import functions as F

    merchant, is_kept_out = F.col("merchant"), ~allowed(workspace.conf)
    is_wanted = merchant.isNotNull() if names is None else merchant.isin(list(names))
    found = (
        workspace.read(TRANSACTIONS, timestamp=slice(since, None))
        .where(is_wanted & (F.col("amount") > 0))
        .groupBy(merchant)
        .agg(
            F.count("*").alias("purchases"),
            F.count_if(is_kept_out),
            F.min(F.when(is_kept_out, F.col("sensitive"))),
            F.min(F.xxhash64("merchant_raw")) != F.max(F.xxhash64("merchant_raw")),
        )
        .orderBy(F.desc("purchases"), merchant)
        .limit(_MOST_MERCHANTS)
    )
    return [Merchant(*row) for row in found.collect()]
