"""Which days and campaigns can be measured, by the rows of `campaigns`."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cached_property, lru_cache
from itertools import takewhile
from typing import Any

from themecast.allocation.rules.payments import PaymentTerms
from themecast.allocation.rules.reasons import Reason
from themecast.config.outcomes import Outcomes
from themecast.config.subjects import NO_THEME, Subject
from themecast.ingest.text import key
from themecast.response.policy import label


def funnel_from(first: Reason) -> list[Reason]:
    """This reason and those that are checked after it, whatever their codes."""
    return list(Reason)[list(Reason).index(first) :]


IN_AUDIENCE = frozenset({Reason.SENT, *funnel_from(Reason.CONVERTED)}) - {Reason.MIN_SCORE}
"""The reasons of customers whom a campaign is meant for. Some depend on earlier messages, as a
cool-down does, and so hit only those outside the holdout: they must not keep anyone out."""
_USUAL_SPEND = 50
"""Only scales a covariate, for a campaign whose value is a share of spend."""


@dataclass(frozen=True)
class CampaignDay:
    as_of: date
    campaign: str
    position: int
    theme: str | None
    """Its subject, by `Subject.name`."""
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
    merchants: tuple[str, ...] = ()
    """Those at which a purchase converts."""
    ceiling: float | None = None
    """Where its value is a share of spend: the most that a day's purchases earn."""
    is_observed: bool = True
    """False while its conversions must be reported, and none has been."""

    @classmethod
    def of(cls, row: Mapping[str, Any]) -> CampaignDay:
        rules, night = _parsed(row["rules"]), _parsed(row["night"])
        outside = (s["lost"] for s in row["funnel"] if Reason[s["rule"].upper()] not in IN_AUDIENCE)
        subject, terms = Subject.of(rules), PaymentTerms.of(rules["value"])
        return cls(
            row["as_of"],
            row["campaign"],
            row["position"],
            subject.name,
            row["status"] == "running" and not rules["mandatory"],
            float(terms.expected(_USUAL_SPEND) if terms.share else terms.fixed),
            rules["holdout"],
            night["holdout_share"],
            row["audience"],
            night["customers"]["explored"],
            row["sent"],
            float(row["spend"]),
            next(iter(rules.get("formerly", ())), ""),
            subject.themes,
            rules["min_score"],
            tuple(sorted(offer["name"] for offer in rules.get("offers", ()))),
            row["audience"] - sum(outside),
            subject.merchants,
            terms.ceiling if terms.share else None,
        )

    @property
    def label(self) -> str:
        return label(self.first_name or self.campaign, self.theme)

    @property
    def identity(self) -> str:
        return key(self.first_name or self.campaign)

    @property
    def topics(self) -> frozenset[str]:
        """Campaigns that share one may count the same conversion."""
        if self.themes or self.merchants:
            return Subject(self.themes, self.merchants).topics
        return frozenset([self.label if self.theme == NO_THEME else str(self.theme)])


_parsed = lru_cache(4_096)(json.loads)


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

    @cached_property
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
        rows = _latest_run(rows, lambda row: (key(row.theme or ""), row.holdout))
        rows = [row for row in rows if row.is_measurable and row.as_of < settled]
        if any(row.sent for row in rows):
            stop = min(settled, rows[-1].as_of + window)
            found.append(Period(tuple(rows), stop, settled - window))
    return sorted(found, key=lambda period: period.latest.campaign)


def families(spans: Sequence[Period]) -> list[int]:
    """A number for each period, the same for those whose topics overlap through any chain."""
    joined: list[frozenset[str]] = []
    for own in dict.fromkeys(span.latest.topics for span in spans):
        apart = [topics for topics in joined if not topics & own]
        joined = [*apart, own.union(*(topics for topics in joined if topics & own))]
    numbers = {topic: at for at, topics in enumerate(joined) for topic in topics}
    return [numbers[min(span.latest.topics)] for span in spans]


def sharers(spans: Sequence[Period], sells_in: Mapping[int, Collection[str]]) -> list[list[str]]:
    """For each period, the other campaigns that one purchase could convert together with it.

    Args:
        sells_in: By position, the themes of a period's merchants.
    """
    by_topic, found = defaultdict(set), [set[int]() for _ in spans]
    for at, span in enumerate(spans):
        for topic in span.latest.topics:
            by_topic[topic].add(at)
    for at, span in enumerate(spans):
        for topic in (*span.latest.topics, *sells_in.get(at, ())):
            for other in by_topic[topic] - {at}:
                found[at].add(other)
                found[other].add(at)
    return [[spans[other].latest.campaign for other in sorted(own)] for own in found]


def scored_before(
    spans: Sequence[Period], log: Sequence[CampaignDay], start: date
) -> list[CampaignDay | None]:
    """For each period, a day's row for its subject whose scores cannot depend on who is held out.

    Args:
        start: The first day that was ever decided. The global holdout differs from then on.
    """
    earliest = {row.identity: row for row in reversed(log) if row.sent}
    at_start = [row for row in reversed(log) if row.as_of == start]
    by_subject, own = {r.theme: r for r in at_start}, {(r.identity, r.theme): r for r in at_start}

    def before(span: Period) -> CampaignDay | None:
        latest = span.latest
        if latest.holdout and earliest[latest.identity] in span.days and log[0].as_of == start:
            return span.days[0]
        return own.get((latest.identity, latest.theme)) or by_subject.get(latest.theme)

    return list(map(before, spans))


def closed(log: Sequence[CampaignDay], outcomes: Outcomes, known_before: date) -> list[CampaignDay]:
    """The rows of the days whose windows had all closed, with time for late outcomes."""
    wait = timedelta(outcomes.longest_window + outcomes.late_days)
    return [row for row in log if row.as_of + wait <= known_before]


def _latest_run(
    rows: Sequence[CampaignDay], setting: Callable[[CampaignDay], object]
) -> list[CampaignDay]:
    """The last rows, for as long as the setting was what it is now."""
    return list(takewhile(lambda row: setting(row) == setting(rows[-1]), reversed(rows)))[::-1]
