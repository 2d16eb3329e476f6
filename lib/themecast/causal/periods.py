"""Which days and campaigns can be measured, by the rows of `campaigns`."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import takewhile
from typing import Any

from themecast.allocation.rules.reasons import Reason
from themecast.config.campaigns import subject_of
from themecast.config.outcomes import Outcomes
from themecast.ingest.text import key


def funnel_from(first: Reason) -> list[Reason]:
    """This reason and those that are checked after it, whatever their codes."""
    return list(Reason)[list(Reason).index(first) :]


IN_AUDIENCE = frozenset({Reason.SENT, *funnel_from(Reason.CONVERTED)}) - {Reason.MIN_SCORE}
"""The reasons of customers whom a campaign is meant for. Some depend on earlier messages, as a
cool-down does, and so hit only those outside the holdout: they must not keep anyone out."""


def label(name: str, theme: str | None) -> str:
    """What a replay knows a campaign by: with another theme, it is another campaign."""
    return f"{name}: {theme}"


@dataclass(frozen=True)
class CampaignDay:
    as_of: date
    campaign: str
    position: int
    theme: str | None
    """Its subject: the theme, or the product marked as one."""
    is_measurable: bool
    """It was running, and not mandatory: those go to holdouts too."""
    value: float
    holdout: float
    global_holdout: float
    audience: int
    explored: int
    sent: int
    spend: float
    first_name: str = ""
    """Left out, `campaign`. Its holdout goes by this name, through any renaming."""
    themes: tuple[str, ...] = ()
    """Those in which a purchase converts."""
    min_score: float = 0.0
    offers: tuple[str, ...] = ()
    """Their names, sorted, where it has several."""
    eligible: int = 0
    """The customers in its audience that day."""

    @classmethod
    def of(cls, row: Mapping[str, Any]) -> CampaignDay:
        rules, night = json.loads(row["rules"]), json.loads(row["night"])
        outside = (s["lost"] for s in row["funnel"] if Reason[s["rule"].upper()] not in IN_AUDIENCE)
        themes = rules["theme"] or ()
        return cls(
            row["as_of"],
            row["campaign"],
            row["position"],
            subject_of(row["theme"], rules.get("product")),
            row["status"] == "running" and not rules["mandatory"],
            float(rules["value"] or 0),
            rules["holdout"],
            night["holdout_share"],
            row["audience"],
            night["customers"]["explored"],
            row["sent"],
            float(row["spend"]),
            next(iter(rules.get("formerly", ())), ""),
            (themes,) if isinstance(themes, str) else tuple(themes),
            rules["min_score"],
            tuple(sorted(offer["name"] for offer in rules.get("offers", ()))),
            row["audience"] - sum(outside),
        )

    @property
    def label(self) -> str:
        return label(self.campaign, self.theme)

    @property
    def identity(self) -> str:
        return key(self.first_name or self.campaign)


@dataclass(frozen=True)
class Period:
    """The days over which a campaign is compared with one unchanged holdout."""

    days: tuple[CampaignDay, ...]
    """Those on which it ran, in order."""
    stop: date
    """Conversions count from `first` up to the day before this one."""
    complete_until: date
    """The messages of this day and earlier ones have had their whole window."""

    @property
    def latest(self) -> CampaignDay:
        return self.days[-1]

    @property
    def first(self) -> date:
        return self.days[0].as_of

    @property
    def names(self) -> list[str]:
        return sorted({day.campaign for day in self.days})

    @property
    def has_holdout(self) -> bool:
        return bool(self.latest.holdout or self.latest.global_holdout)

    @property
    def is_ready(self) -> bool:
        """Before a window has closed, the messages' costs are known and their earnings are not."""
        return any(day.sent and day.as_of <= self.complete_until for day in self.days)

    @property
    def reach(self) -> float:
        """Its messages for each customer in its audience."""
        return sum(day.sent for day in self.days) / max(1, *(day.eligible for day in self.days))

    @property
    def offer_days(self) -> list[CampaignDay]:
        """The complete days on which it had the same several offers as on the latest of them."""
        days = [day for day in self.days if day.as_of <= self.complete_until]
        return [day for day in days if len(day.offers) > 1 and day.offers == days[-1].offers]


def periods(log: Sequence[CampaignDay], outcomes: Outcomes, known_before: date) -> list[Period]:
    """One for each campaign that has sent a message. `log` is in order of days.

    A change in a holdout's share moves customers between the groups, so it starts a new period.
    """
    settled, by_campaign = known_before - timedelta(outcomes.late_days), defaultdict(list)
    for row in _latest_run(log, lambda row: row.global_holdout):
        by_campaign[row.identity].append(row)
    found = []
    for rows in by_campaign.values():
        window = timedelta(outcomes.window(rows[-1].campaign))
        rows = _latest_run(rows, lambda row: (row.theme, row.holdout))
        rows = [row for row in rows if row.is_measurable and row.as_of < settled]
        if any(row.sent for row in rows):
            stop = min(settled, rows[-1].as_of + window)
            found.append(Period(tuple(rows), stop, settled - window))
    return sorted(found, key=lambda period: period.latest.campaign)


def families(spans: Sequence[Period]) -> list[int]:
    """A number for each period, the same for those that one purchase could convert together."""
    joined: list[set[str | None]] = []
    for span in spans:
        own = {*span.latest.themes, span.latest.theme}
        apart = [subjects for subjects in joined if not subjects & own]
        joined = [*apart, own.union(*(subjects for subjects in joined if subjects & own))]
    numbers = {subject: at for at, subjects in enumerate(joined) for subject in subjects}
    return [numbers[span.latest.theme] for span in spans]


def scored_before(span: Period, log: Sequence[CampaignDay], start: date) -> CampaignDay | None:
    """A day's row for the period's subject, whose scores cannot depend on who is held out.

    Args:
        start: The first day that was ever decided. The global holdout differs from then on.
    """
    earliest = next(row for row in log if row.identity == span.latest.identity and row.sent)
    if span.latest.holdout and earliest in span.days and log[0].as_of == start:
        return span.days[0]
    return next((r for r in log if (r.as_of, r.theme) == (start, span.latest.theme)), None)


def closed(log: Sequence[CampaignDay], outcomes: Outcomes, known_before: date) -> list[CampaignDay]:
    """The rows of the days whose windows had all closed, with time for late outcomes."""
    wait = timedelta(outcomes.longest_window + outcomes.late_days)
    return [row for row in log if row.as_of + wait <= known_before]


def _latest_run(
    rows: Sequence[CampaignDay], setting: Callable[[CampaignDay], object]
) -> list[CampaignDay]:
    """The last rows, for as long as the setting was what it is now."""
    return list(takewhile(lambda row: setting(row) == setting(rows[-1]), reversed(rows)))[::-1]
