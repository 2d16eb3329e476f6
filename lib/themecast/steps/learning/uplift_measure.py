"""The half of `uplift` that compares each campaign with its holdout, and its offers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from themecast.causal.intervals import Estimate, Interval, Moments
from themecast.causal.measurement import (
    FEWEST_CUSTOMERS,
    Spending,
    days_until,
    measure,
    outcomes_fault,
    share_fault,
)
from themecast.causal.offers import compare_offers
from themecast.causal.periods import CampaignDay, Period, scored_before, sharers
from themecast.causal.sales import measure_sales
from themecast.config.settings import Settings
from themecast.steps.features.outputs import event_rows, standing_purchases
from themecast.steps.history.outputs import sent_messages, unsent
from themecast.steps.learning import uplift_inputs as inputs
from themecast.steps.learning.calendar import MOST_IN_FULL
from themecast.steps.sources.outputs import allowed, latest_load, theme_names
from themecast.tables.decisions import DECISIONS
from themecast.workspace import Workspace

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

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
    from themecast.causal.spark.lookups import join_few
    from themecast.causal.spark.sales import markets, sales_moments
    from themecast.causal.spark.spending import offer_moments, spending, with_results

    conf, found = workspace.conf, Measured()
    first, stop = min(span.first for span in spans), max(span.stop for span in spans)
    last = max(span.latest.as_of for span in spans)
    credited = inputs.conversions(workspace, first, known, decided).where(f"day < '{stop}'")
    results = with_results(sent_messages(workspace, first, last), credited)
    for at, by_offer in offer_moments(spans, results).items():
        found.offer_results += _offer_rows(conf, spans[at].latest.campaign, by_offer)
    if not any(span.has_holdout for span in spans):
        found.skipped.append({"campaign": None, "why": "nobody is held out; set `holdout`"})
        return found

    # Covariates must precede every message, also those whose decisions are gone.
    start = min(run.as_of for run in workspace.runs.of("decide") if run.as_of)
    decisions = workspace.read(DECISIONS, as_of=slice(first, last + timedelta(1)))
    members = comparison.audiences(spans, decisions)
    has_merchants = any(span.latest.merchants for span in spans)
    if has_merchants or len(spans) > MOST_IN_FULL:  # they are then read more than once
        members = workspace.scratch(members)
    names = [(at, name) for at, span in enumerate(spans) for name in span.names]
    among = join_few(members, "period int, campaign string", names).select(
        "customer_id", "campaign"
    )
    scored = scored_before(spans, decided, start)
    wanted = [{"as_of": day} for day in sorted({row.as_of for row in scored if row})]
    groups = comparison.group_moments(
        spans,
        members,
        inputs.conversions(workspace, first, known, decided, among),
        comparison.earlier_scores(scored, workspace.read(DECISIONS, *wanted or [{"as_of": start}])),
        comparison.earlier_spend(spans, _timeline(workspace, start), _theme_ids(workspace), start),
    )
    withheld = unsent(workspace, first, last)
    spent = spending(spans, results, inputs.bounces(workspace, first, known), withheld)
    sells_in, sales = {}, {}
    if has_merchants:
        bought = standing_purchases(workspace).where(allowed(conf))
        bought = bought.where(bought["known_at"] < workspace.start_of(known))
        its_markets = markets(spans, bought)
        sells_in = {at: market.themes for at, market in its_markets.items()}
        sales = sales_moments(spans, its_markets, members, bought, start)

    open_to, held_out = (groups.get((comparison.OVERALL, held)) for held in (False, True))
    _compare(found, conf, spans, None, open_to, held_out, sum(spent, Spending()), [])
    for at, rivals in enumerate(sharers(spans, sells_in)):
        open_to, held_out = groups.get((at, False)), groups.get((at, True))
        row = _compare(found, conf, spans, at, open_to, held_out, spent[at], rivals)
        if row and (at, False) in sales:
            row |= _sales(sales[at, False], sales[at, True], doubt=bool(row["warning"]))
    return found


def _theme_ids(workspace: Workspace) -> dict[str, int]:
    return {name: at for at, name in enumerate(theme_names(workspace)) if at}


def _timeline(workspace: Workspace, before: date) -> DataFrame:
    if workspace.conf.transactions or latest_load(workspace):
        return event_rows(workspace, before=before)
    ddl = "customer_id string, time long, theme int, merchant int, mills long, until int"
    return workspace.spark.createDataFrame([], ddl)


def _compare(
    found: Measured,
    conf: Settings,
    spans: Sequence[Period],
    at: int | None,
    open_to: Moments | None,
    held_out: Moments | None,
    spent: Spending,
    rivals: list[str],
) -> Row | None:
    """Add what the period at this position shows, or all of them together. Returns its row."""
    own = spans if at is None else [spans[at]]
    latest = own[0].latest
    campaign, alone = (None, False) if at is None else (latest.campaign, bool(latest.holdout))
    share = latest.holdout if alone else latest.global_holdout
    customers, held = (group.count if group else 0 for group in (open_to, held_out))
    by_card = conf.outcomes.from_transactions and all(span.latest.merchants for span in own)
    faults = {
        "share": share_fault(held, customers + held, share, tests=len(spans) + 1),
        "outcomes": open_to and held_out and outcomes_fault(open_to, held_out, may_be_none=by_card),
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
        return None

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
    return found.uplift[-1]


def _sales(open_to: Moments, held_out: Moments, *, doubt: bool) -> Row:
    def interval(estimate: Estimate) -> Interval:
        return Interval.of(estimate).reaching(0) if doubt else Interval.of(estimate)

    found = measure_sales(open_to, held_out)
    row = {"sales": _decimal(found.total)} | _money(
        "incremental_sales", interval(found.incremental)
    )
    if found.others:
        row |= _money("other_merchants_sales", interval(found.others))
    if found.shift and found.share is not None:
        row |= {"share": round(found.share, 6)} | _columns("share_shift", interval(found.shift))
    return row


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
