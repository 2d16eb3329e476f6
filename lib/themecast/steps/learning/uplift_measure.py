"""The half of `uplift` that compares each campaign with its holdout, and its offers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta
from decimal import Decimal
from typing import Any

from themecast.causal.intervals import Interval, Moments
from themecast.causal.measurement import (
    FEWEST_CUSTOMERS,
    Spending,
    days_until,
    measure,
    outcomes_fault,
    share_fault,
)
from themecast.causal.offers import compare_offers
from themecast.causal.periods import CampaignDay, Period, families, scored_before
from themecast.config.settings import Settings
from themecast.steps.features.outputs import event_rows
from themecast.steps.history.outputs import sent_messages, unsent
from themecast.steps.learning import uplift_inputs as inputs
from themecast.steps.sources.outputs import theme_names
from themecast.tables.decisions import DECISIONS
from themecast.workspace import Workspace

Row = dict[str, Any]


@dataclass
class Measured:
    uplift: list[Row] = field(default_factory=list)
    offer_results: list[Row] = field(default_factory=list)
    skipped: list[Row] = field(default_factory=list)
    """Each `campaign` without a row, and `why`. As in the table, None is all of them."""
    faults: list[Row] = field(default_factory=list)
    """Each `campaign` whose holdout seems wrong, the `kind` (share or outcomes) and the `fault`."""


def measure_all(
    workspace: Workspace, decided: Sequence[CampaignDay], spans: Sequence[Period], known: date
) -> Measured:
    from themecast.causal.spark import comparison
    from themecast.causal.spark.spending import offer_moments, spending, with_results

    conf, found = workspace.conf, Measured()
    first, stop = min(span.first for span in spans), max(span.stop for span in spans)
    last = max(span.latest.as_of for span in spans)
    conversions = inputs.conversions(workspace, first, known).where(f"day < '{stop}'")
    results = with_results(sent_messages(workspace, first, last), conversions)
    for at, by_offer in offer_moments(spans, results).items():
        found.offer_results += _offer_rows(conf, spans[at].latest.campaign, by_offer)
    if not any(span.has_holdout for span in spans):
        found.skipped.append({"campaign": None, "why": "nobody is held out; set `holdout`"})
        return found

    # Covariates must precede every message, also those whose decisions are gone.
    start = min(run.as_of for run in workspace.runs.of("decide") if run.as_of)
    theme_ids = {name: at for at, name in enumerate(theme_names(workspace)) if at}
    decisions, timeline = workspace.read(DECISIONS), event_rows(workspace, before=start)
    groups = comparison.group_moments(
        spans,
        decisions,
        conversions,
        comparison.earlier_scores([scored_before(s, decided, start) for s in spans], decisions),
        comparison.earlier_spend(spans, timeline, theme_ids, start),
    )
    withheld = unsent(workspace, first, last)
    spent = spending(spans, results, inputs.bounces(workspace, known), withheld)
    for at in (comparison.OVERALL, *range(len(spans))):
        own = None if at == comparison.OVERALL else at
        _compare(found, conf, spans, own, groups.get((at, False)), groups.get((at, True)), spent)
    return found


def _compare(
    found: Measured,
    conf: Settings,
    spans: Sequence[Period],
    at: int | None,
    open_to: Moments | None,
    held_out: Moments | None,
    spendings: Sequence[Spending],
) -> None:
    """Add what the period at this position shows, or all of them together."""
    own = spans if at is None else [spans[at]]
    spent = sum(spendings, Spending()) if at is None else spendings[at]
    latest = own[0].latest
    campaign, alone = (None, False) if at is None else (latest.campaign, bool(latest.holdout))
    share = latest.holdout if alone else latest.global_holdout
    customers, held = (group.count if group else 0 for group in (open_to, held_out))
    faults = {
        "share": share_fault(held, customers + held, share, tests=len(spans) + 1),
        "outcomes": open_to and held_out and outcomes_fault(open_to, held_out),
    }
    warnings = {kind: fault for kind, fault in faults.items() if isinstance(fault, str)}
    found.faults += [{"campaign": campaign, "kind": k, "fault": f} for k, f in warnings.items()]

    why = None
    if not share:
        why = "there is no global holdout"
    elif not any(span.is_ready for span in own):
        why = "no message's window has closed yet"
    elif not spent.messages:
        why = "no message went out"
    elif not (open_to and held_out and min(customers, held) >= FEWEST_CUSTOMERS):
        why = f"it needs {FEWEST_CUSTOMERS} customers in the holdout, and as many outside"
    elif not (open_to.sums[0] or held_out.sums[0]):  # its interval would be a sure 0
        why = "nobody has converted"
    if why or not (open_to and held_out):
        found.skipped.append({"campaign": campaign, "why": why})
        return

    rivals = [] if at is None else _rivals(spans, at)
    result = measure(
        open_to, held_out, spent, alone=alone, shares=bool(rivals), doubt=bool(warnings)
    )
    first, stop = min(span.first for span in own), max(span.stop for span in own)
    detectable = result.detectable / spent.messages
    found.uplift.append(
        {
            "campaign": campaign,
            "holdout": "campaign" if alone else "global",
            "first_day": first,
            "last_day": stop - timedelta(1),
            "customers": customers,
            "held_out": held,
            **vars(spent),
            "conversions": round(result.all_conversions),
            "variance_reduction": round(result.variance_reduction, 6),
            **_columns("incremental_conversions", result.conversions),
            **_money("incremental_value", result.value),
            **_money("net_value", result.net_value),
            "currency": conf.money_unit or None,
            "shared_with": rivals if result.joint_value else [],
            **(_money("joint_value", result.joint_value) if result.joint_value else {}),
            "detectable_effect": round(detectable, 6),
            "days_to_detect": min(
                days_until(conf.uplift.effect, detectable, (stop - first).days), 10**9
            ),
            "warning": "; ".join(warnings.values()) or None,
        }
    )


def _rivals(spans: Sequence[Period], at: int) -> list[str]:
    family = families(spans)
    others = (n for n in range(len(spans)) if n != at and family[n] == family[at])
    return [spans[n].latest.campaign for n in others]


def _offer_rows(conf: Settings, campaign: str, by_offer: Mapping[str, Moments]) -> list[Row]:
    return [
        {
            "campaign": campaign,
            "offer": result.offer,
            "messages": result.messages,
            "cost": _decimal(result.cost),
            "rewards": _decimal(result.rewards),
            **_columns("conversion_rate", result.conversion_rate),
            **_money("net_value", result.net_value),
            **_money("lead", result.lead),
            "favoured": bool(result.is_favoured),
            "currency": conf.money_unit or None,
        }
        for result in compare_offers(by_offer)
    ]


def _columns(name: str, interval: Interval) -> Row:
    """Rounded, because the last digits depend on the order in which sums were added."""
    names = (name, f"{name}_low", f"{name}_high")
    return {name: round(float(number), 6) for name, number in zip(names, interval, strict=True)}


def _money(name: str, interval: Interval) -> Row:
    return {name: _decimal(number) for name, number in _columns(name, interval).items()}


def _decimal(amount: float) -> Decimal:
    return Decimal(f"{amount:z.6f}")
