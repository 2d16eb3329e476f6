"""A forecast from a scenario: the rollout, its ranges, the curves and the split of a budget."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from themecast.allocation.rules.reasons import Reason
from themecast.allocation.rules.rulebook import Rulebook
from themecast.planning import curves, nights, split
from themecast.planning.limits import ScaledLimits
from themecast.planning.ranges import EffectErrors, Estimates, Ranges
from themecast.planning.rollout import (
    COST,
    GROSS,
    MESSAGES,
    REWARDS,
    Rollout,
    SamplePast,
    Scenario,
    roll_out,
)
from themecast.planning.sample import undated

log = logging.getLogger(__name__)

MAX_DAYS = 366
_CUSTOMERS, _CUSTOMERS_PER_CAMPAIGN = 10_000, 10
_PAIRS, _FEWEST_CUSTOMERS = 400_000, 2_000
"""A sample with more open pairs of customer and campaign is thinned, but not below this."""
_WHAT_IF_SHARE = 0.25
"""Curves and the split's search run on this share of the sample."""

Row = dict[str, Any]
RunAll = Callable[[Sequence[Callable[[], Any]]], list[Any]]
"""Calls each function, perhaps in parallel, and returns the results in order."""


@dataclass(frozen=True)
class Forecast:
    """Plain rows. Each of `ranges.FIGURES` has a column, and two ending in `_low` and `_high`."""

    campaigns: list[Row]
    days: list[Row]
    campaign_days: list[Row]
    curves: list[Row]
    split: list[Row]
    """Empty without a total budget."""
    total: Row
    total_with_split: Row | None
    sampled: int


def sample_size(book: Rulebook) -> int:
    """The most customers that a forecast holds on the driver."""
    wanted = _CUSTOMERS + _CUSTOMERS_PER_CAMPAIGN * len(book.campaigns)
    return min(wanted, book.conf.allocation.core_size)


def in_turn(functions: Sequence[Callable[[], Any]]) -> list[Any]:
    return [function() for function in functions]


def forecast(
    scenario: Scenario,
    budget: float | None = None,
    run_all: RunAll = in_turn,
    *,
    with_curves: bool = True,
) -> Forecast:
    """`budget` is a total to split, for the cost and rewards of all campaigns in these days."""
    with threadpool_limits(1):  # more threads only wait, on matrices this small
        pairs = nights.candidates(scenario.sample.facts, undated(scenario.book, scenario.days))
        affordable = len(scenario.sample) * _PAIRS // max(len(pairs.rows), 1)
        scenario = scenario.thinned(max(affordable, _FEWEST_CUSTOMERS))
        small = _for_what_ifs(scenario)
        proposal = None
        if budget is not None:
            log.info("Splitting the budget")
            spends = split.best_split(small, budget, partial(_totals, with_trials=False))
            proposal = split.with_split(scenario, spends)

        log.info("Playing %s nights on %s customers", scenario.days, f"{len(scenario.sample):,}")
        baseline = _played(small)
        variants = curves.variants(small, baseline.rollout) if with_curves else []
        wholes = [scenario, proposal] if proposal else [scenario]
        what_ifs = [*_beliefs(baseline), *(variant.scenario for variant in variants)]
        results = iter(
            run_all(
                [*(partial(_played, s) for s in wholes), *(partial(_totals, s) for s in what_ifs)]
            )
        )
        ranges, proposed = next(results), _summaries(next(results)) if proposal else None
        ratios = [curves.ratio(totals, baseline.rollout.totals()) for totals in results]
        if beliefs := ratios[: len(ratios) - len(variants)]:
            ranges = replace(ranges, responses=np.array(beliefs) - 1)
        points = curves.curves(ranges.rollout.totals(), variants, ratios[len(beliefs) :])
        limits = _limits(scenario, ranges.rollout)

    names, dates = scenario.book.names, [day.isoformat() for day in scenario.dates]
    campaign_days = [{"campaign": name, "day": day} for name in names for day in dates]
    campaigns, total = _summaries(ranges)
    return Forecast(
        campaigns=[row | limit for row, limit in zip(campaigns, limits, strict=True)],
        days=_rows([{"day": day} for day in dates], ranges.by(campaign=False, day=True)),
        campaign_days=_rows(campaign_days, ranges.by(campaign=True, day=True)),
        curves=_curve_rows(names, points) if with_curves else [],
        split=_split_rows(proposal, campaigns, proposed[0]) if proposal and proposed else [],
        total=total,
        total_with_split=proposed[1] if proposed else None,
        sampled=len(scenario.sample),
    )


def _for_what_ifs(scenario: Scenario) -> Scenario:
    """Fewer customers and no exploration slice, which is several times as quick."""
    small = scenario.thinned(max(round(len(scenario.sample) * _WHAT_IF_SHARE), _FEWEST_CUSTOMERS))
    conf = small.book.conf.model_copy(update={"exploration": 0})
    return replace(small, book=replace(small.book, conf=conf))


def _totals(scenario: Scenario, *, with_trials: bool = True) -> np.ndarray:
    with threadpool_limits(1):
        rollout = roll_out(scenario)
    return rollout.totals(with_trials | ~rollout.messages.on_trial)


def _played(scenario: Scenario) -> Ranges:
    with threadpool_limits(1):
        rollout = roll_out(scenario)
        unmoved = np.zeros((2, *rollout.totals().shape))
        return Ranges(scenario, rollout, EffectErrors.of(scenario, rollout), unmoved)


def _beliefs(played: Ranges) -> list[Scenario]:
    """The nights once they have learnt that messages work poorly, and that they work well.

    Where messages are free, that changes nothing that is sent.
    """
    if not played.rollout.figures[[COST, REWARDS]].any():
        return []
    return [played.scenario.with_values_times(each) for each in played.posterior.uplift_factors()]


def _limits(scenario: Scenario, rollout: Rollout) -> list[Row]:
    """What holds each campaign back on most of its days; and why, if it sends nothing."""
    book, sending = scenario.book, scenario.sending_days()
    count, sent = len(book.campaigns), rollout.totals()[MESSAGES]
    allowed = np.array([[name in c.channels for name in book.channels] for c in book.campaigns])
    bars = {
        "dates": ~sending.any(axis=0),
        "minimum": rollout.paused,
        "budget": rollout.short_of_money,
        "quota": rollout.is_full[:, :count],
        "channel capacity": ~(~rollout.is_full[:, count:] @ allowed.T),
        "audience": True,
    }
    days = np.select(
        [np.broadcast_to(bar, sending.shape) for bar in bars.values()], range(len(bars))
    )
    why = {}
    if (idle := np.flatnonzero((sent == 0) & sending.any(axis=0))).size:
        facts = SamplePast(scenario, np.zeros(count)).facts(0)
        anyday = undated(book, scenario.days)
        weights, _ = scenario.sample.typical_recipients(anyday)
        reasons = nights.reasons(
            facts, ScaledLimits(scenario.sample, anyday, weights).for_sample(anyday)
        )
        why = {at: _last_rule(reasons[at]).text for at in idle.tolist()}
    return [
        {
            "limited_by": list(bars)[np.bincount(days[sending[:, at], at], minlength=1).argmax()],
            "days_paused": int(rollout.paused[:, at].sum()),
            "sends_nothing_because": why.get(at),
        }
        for at in range(count)
    ]


def _last_rule(reasons: np.ndarray) -> Reason:
    by_chance = (Reason.HOLDOUT, Reason.CAMPAIGN_HOLDOUT, Reason.EXPLORATION, Reason.SENT)
    met = [reason for reason in Reason if reasons[reason] and reason not in by_chance]
    return met[-1] if met else Reason.HOLDOUT


def _summaries(ranges: Ranges) -> tuple[list[Row], Row]:
    """Over all days: a row for each campaign, and their total."""
    names = [{"campaign": name} for name in ranges.scenario.book.names]
    (total,) = _rows([{}], ranges.by(campaign=False, day=False))
    return _rows(names, ranges.by(campaign=True, day=False)), total


def _rows(keys: Iterable[Row], figures: dict[str, Estimates]) -> list[Row]:
    columns = {
        f"{name}{ending}": _plain(name, values)
        for name, estimates in figures.items()
        for ending, values in zip(("", "_low", "_high"), estimates, strict=True)
    }
    return [
        key | dict(zip(columns, cells, strict=True))
        for key, *cells in zip(keys, *columns.values(), strict=True)
    ]


def _plain(name: str, values: np.ndarray) -> list[float]:
    if name in ("messages", "reached"):
        return np.rint(values).astype(int).tolist()
    return (values.round(4) + 0.0).tolist()


def _curve_rows(names: Sequence[str], points: dict[float, np.ndarray]) -> list[Row]:
    return [
        {
            "campaign": name,
            "level": level,
            "messages": round(float(totals[MESSAGES, at])),
            "spend": round(float(totals[COST, at] + totals[REWARDS, at]), 4),
            "value": round(float(totals[GROSS, at] - totals[COST, at] - totals[REWARDS, at]), 4),
        }
        for at, name in enumerate(names)
        for level, totals in points.items()
    ]


def _split_rows(proposal: Scenario, now: list[Row], then: list[Row]) -> list[Row]:
    """`budget` and `end` are the settings to give it; None for one that takes no share."""
    return [
        {
            "campaign": campaign.name,
            "spend": round(new["cost"] + new["rewards"], 4),
            "spend_now": round(old["cost"] + old["rewards"], 4),
            **{name: new[name] for name in ("value", "value_low", "value_high")},
            "value_now": old["value"],
            "messages": new["messages"],
            "budget": float(campaign.budget or 0) if is_set else None,
            "end": str(campaign.end) if is_set else None,
        }
        for campaign, is_set, old, new in zip(
            proposal.book.campaigns, split.takes_a_share(proposal), now, then, strict=True
        )
    ]
