"""What `check` has found, and how it is worded."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import date
from typing import Any

import numpy as np

from themecast.allocation.audiences.overlaps import AudienceCounts
from themecast.allocation.rules.catalogue import Catalogue, is_about_campaign
from themecast.allocation.summary import audience_text
from themecast.config.campaigns import Campaign
from themecast.errors import ThemecastError
from themecast.steps.base import StepResult

Row = dict[str, Any]

_OVERLAPS_KEPT, _OVERLAPS_SHOWN = 20, 3
"""For each campaign, the largest."""
_FEW_CAMPAIGNS = 30
"""Up to here, a campaign's rules and overlaps have lines of their own."""


@dataclass
class Findings:
    mistakes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    dropped: set[str] = field(default_factory=set)
    """The settings that were left out as faulty. What follows from their absence is no mistake."""
    catalogue: Catalogue = field(default_factory=lambda: Catalogue((), {}, []))
    audiences: list[Row] = field(default_factory=list)
    overlaps: list[Row] = field(default_factory=list)
    heading: str = ""

    def add(self, faults: Iterable[str]) -> None:
        for fault in faults:
            if not any(f"`{name}{end}" in fault for name in self.dropped for end in "`:"):
                lines = fault.splitlines()
                each = lines if all(map(is_about_campaign, lines)) else [fault]
                self.mistakes += map(self.catalogue.placed, each)

    @contextmanager
    def catching(self) -> Iterator[None]:
        try:
            yield
        except ThemecastError as error:
            self.add([str(error)])

    def count(
        self, campaigns: Sequence[Campaign], counts: AudienceCounts, as_of: date, *, has_lists: bool
    ) -> None:
        self.heading = f"Audiences on {as_of}, among {counts.customers:,} customers"
        sizes = counts.shared.diagonal()
        # An overlap with everyone says nothing.
        is_targeted = np.array([campaign.is_targeted for campaign in campaigns])
        for at, campaign in enumerate(campaigns):
            shared = np.where(is_targeted, counts.shared[at], 0) * campaign.is_targeted
            shared[at] = 0
            others = np.argsort(-shared, kind="stable")[: min(_OVERLAPS_KEPT, (shared > 0).sum())]
            self.overlaps += [
                {
                    "campaign": campaign.name,
                    "other": campaigns[other].name,
                    "customers": int(shared[other]),
                    "share": float(shared[other] / sizes[at]),
                }
                for other in others
            ]
            self.audiences.append(
                {
                    "campaign": campaign.name,
                    "audience": int(sizes[at]),
                    "contactable": int(counts.contactable[at]) if has_lists else None,
                    "overlaps": int((shared > 0).sum()),
                    "rules": audience_text(campaign.model_dump()) or "everyone",
                }
            )
        self.warnings += filter(None, map(_warning, campaigns, self.audiences))

    def result(self) -> StepResult:
        mistakes = list(dict.fromkeys(self.mistakes))
        warnings = [self.catalogue.placed(line) for line in dict.fromkeys(self.warnings)]
        found = f"{_counted(len(mistakes), 'mistake')} and {_counted(len(warnings), 'warning')}"
        lines = [f"{found.capitalize()}{', listed last' if mistakes and self.audiences else ''}."]
        lines += [*self.notes, *self._audience_lines()]
        for title, entries in (("Warnings", warnings), ("Mistakes", mistakes)):
            listed = [f"- {entry}".replace("\n", "\n  ") for entry in entries]
            lines += ["", title, *listed] if entries else []
        counts = {
            "mistakes": len(mistakes),
            "warnings": len(warnings),
            "campaigns": len(self.catalogue.campaigns),
        }
        details: Row = {"audiences": self.audiences, "overlaps": self.overlaps}
        details |= {"mistakes": mistakes, "warnings": warnings}
        return StepResult(lines, counts, details, changed=False)

    def _audience_lines(self) -> Iterator[str]:
        if not self.audiences:
            return
        overlaps: dict[str, list[str]] = {row["campaign"]: [] for row in self.audiences}
        for row in self.overlaps:
            words = f"{row['customers']:,} ({row['share']:.0%}) with {row['other']}"
            overlaps[row["campaign"]].append(words)
        width = min(max(len("campaign"), *map(len, overlaps)), 40)
        is_few = len(self.audiences) <= _FEW_CAMPAIGNS
        yield from ("", self.heading)
        last = "who" if is_few else "largest overlap"
        yield f"  {'campaign':<{width}}  {'audience':>10}  {'contactable':>11}  {last}"
        for row in self.audiences:
            own = overlaps[row["campaign"]]
            last = row["rules"] if is_few or row["rules"] == "everyone" else next(iter(own), "none")
            contactable = "?" if row["contactable"] is None else f"{row['contactable']:,}"
            sizes = f"{row['audience']:>10,}  {contactable:>11}"
            yield f"  {row['campaign']:<{width}}  {sizes}  {last}"
        if is_few and self.overlaps:
            yield from ("", "Overlaps, besides those with the campaigns that are for everyone")
            for row in (row for row in self.audiences if row["overlaps"]):
                more = row["overlaps"] - _OVERLAPS_SHOWN
                shown = "; ".join(overlaps[row["campaign"]][:_OVERLAPS_SHOWN])
                rest = f"; and {more:,} more" if more > 0 else ""
                yield f"  {row['campaign']:<{width}}  shares {shown}{rest}"


def _warning(campaign: Campaign, row: Row) -> str | None:
    who = f"Campaign {campaign.name!r}"
    if not row["audience"]:
        return f"{who}: nobody is in its audience ({row['rules']})."
    if row["contactable"] is None:
        return None
    if not row["contactable"]:
        return f"{who}: none of its audience has consent for its channels and is unsuppressed."
    if row["contactable"] < campaign.minimum:
        return (
            f"{who} would be paused: its `minimum` is {campaign.minimum:,}, and "
            f"{row['contactable']:,} can be contacted."
        )
    return None


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}" if count else f"no {noun}s"
