"""Checks the finished messages against every rule, just before they are published.

It starts again from the settings, the customers' facts and the rows to be written, and shares
no logic with the screening or the solver, so that a fault in those cannot hide itself.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from datetime import datetime, time
from decimal import Decimal
from functools import cache
from hashlib import blake2b
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from themecast.allocation.rules.facts import scorer_of
from themecast.allocation.rules.payments import PaymentTerms
from themecast.allocation.rules.rulebook import Rulebook
from themecast.config.contact import Caps, Channel, Hours
from themecast.config.spend_shares import SpendShare
from themecast.ingest.text import key

Check = Iterator[tuple[str, np.ndarray | pd.Series]]


def check_customers(
    messages: pa.Table, decisions: pa.Table, facts: pa.Table, book: Rulebook
) -> Counter[str]:
    """The number of breaches of each rule. `decisions` and `facts` have the same rows."""
    sent = pd.DataFrame(
        {
            "row": pc.index_in(messages["customer_id"], facts["customer_id"]).to_numpy(),
            "campaign": _codes(messages["campaign"]),
            "channel": _codes(messages["channel"]),
        }
    )
    positions = {_code(name): at for at, name in enumerate(book.names)}
    sent["position"] = sent.campaign.map(positions)
    past = _unnest(facts["history"], book).query("days != 0")
    checks = [
        _campaign_rules(sent, decisions, facts, book),
        _money(sent, messages, decisions, facts, book),
        _times(sent, messages, facts, book),
        _caps(sent, past, book),
        _pairs(sent, past, book),
    ]
    breaches: Counter[str] = Counter()
    for check in checks:
        for rule, broken in check:
            breaches[rule] += int(np.sum(broken))
    return +breaches


def check_totals(
    by_campaign: Mapping[str, int],
    by_channel: Mapping[str, int],
    spend: Mapping[str, Decimal],
    book: Rulebook,
    paused: set[str],
) -> Counter[str]:
    """The number of campaigns or channels that breach each shared limit.

    Args:
        spend: The sum of the messages' `cost` and `reward`, by campaign.
    """
    breaches: Counter[str] = Counter()
    for campaign in book.campaigns:
        sent = by_campaign.get(campaign.name, 0)
        breaches["quota"] += campaign.quota is not None and sent > campaign.quota
        if campaign.name in paused:
            breaches["paused"] += sent > 0
        elif campaign.runs_on(book.as_of) and campaign.allows_weekday(book.as_of.weekday()):
            breaches["minimum"] += sent < campaign.minimum
        if sent and campaign.budget is not None and campaign.end:
            week = [campaign.allows_weekday(day) for day in range(7)]
            later = np.busday_count(book.as_of, campaign.end, week) - week[book.as_of.weekday()]
            days = 1 + int(later) + week[campaign.end.weekday()]
            left = max(campaign.budget - book.spent.get(campaign.name, 0), Decimal(0))
            breaches["budget"] += spend[campaign.name] * days > left
    for name, channel in book.conf.channels.items():
        if channel.capacity is not None:
            breaches["channel capacity"] += by_channel.get(name, 0) > channel.capacity
    return +breaches


def _campaign_rules(
    sent: pd.DataFrame, decisions: pa.Table, facts: pa.Table, book: Rulebook
) -> Check:
    for rule, lists in {
        "suppression": facts["suppressed"],
        "converted": facts["converted"],
        "campaign holdout": decisions["campaign_holdouts"],
    }.items():
        listed = _unnest(lists, book)
        found = sent.merge(listed, on=["row", "campaign"]).campaign
        exempt = [_code(c.name) for c in book.campaigns if not c.stop_after_conversion]
        yield rule, ~found.isin(exempt if rule == "converted" else [])
        yield rule, sent.row.isin(listed.row[listed.campaign == _code("")])

    bit = sent.channel.map({_code(name): 1 << at for at, name in enumerate(book.conf.channels)})
    yield "consent", (facts["consent"].to_numpy()[sent.row] & bit.to_numpy(int)) == 0
    held_out, scorer = decisions["holdout"].to_numpy(), scorer_of(facts, book)
    rows, channels, lists = (
        sent.row.to_numpy(int),
        sent.channel.to_numpy(),
        facts["meets"].combine_chunks(),
    )
    met = (pc.list_parent_indices(lists).to_numpy() << 16) + pc.list_flatten(lists).to_numpy()
    is_met = pd.Index((rows << 16) + sent.position.to_numpy(int)).isin(met)
    for at, its in sent.groupby("position").indices.items():
        campaign = book.campaigns[at]
        if campaign.is_targeted:
            yield "eligibility", ~is_met[its]
        yield "dates", np.array(not campaign.runs_on(book.as_of))
        yield (
            "channels",
            np.array(len(set(pd.unique(channels[its])) - set(map(_code, campaign.channels)))),
        )
        if campaign.subject:
            score = scorer(campaign.subject, rows[its])
            yield "product held", np.isnan(score)
            yield "minimum score", score < np.float32(campaign.min_score)
        if not campaign.mandatory:
            yield "holdout", held_out[rows[its]]


def _money(
    sent: pd.DataFrame, messages: pa.Table, decisions: pa.Table, facts: pa.Table, book: Rulebook
) -> Check:
    """Each message is priced as the settings say, and its campaign could have paid for itself.

    The offer and the channel are explored, so the drawn ones need not pay. Nor need a trial.
    """
    cost, reward, payable = (
        messages[name].cast(pa.float64()).to_numpy()
        for name in ("cost", "reward", "reward_per_conversion")
    )
    base, added = (messages[name].to_numpy().astype(float) for name in ("base_chance", "uplift"))
    yield "reward", np.abs(reward - np.clip(base + added, 0, 1) * payable) > 1e-6 * (1 + payable)
    best, scorer = _best_uplifts(sent, decisions), scorer_of(facts, book)
    on_trial = messages["on_trial"].to_numpy()
    channel_costs = {
        _code(name): float(channel.cost) for name, channel in book.conf.channels.items()
    }
    own_cost = cost - sent.channel.map(channel_costs).to_numpy(float)
    rows, names = sent.row.to_numpy(), _codes(messages["offer"])
    for at, its in sent.groupby("position").indices.items():
        campaign = book.campaigns[at]
        payments = campaign.value, *(offer.reward for offer in campaign.all_offers)
        is_share = any(isinstance(payment, SpendShare) for payment in payments)
        spends = scorer.mean_spend(campaign.subject, rows[its]) if is_share else 0
        value = PaymentTerms.of(campaign.value).expected(spends)
        known, most = np.zeros(len(its), bool), np.full(len(its), -np.inf)
        for offer in campaign.all_offers:
            price, payout = float(offer.cost), PaymentTerms.of(offer.reward).expected(spends)
            is_priced = np.abs(own_cost[its] - price) <= 1e-7 + 1e-9 * price
            is_priced &= (
                np.abs(payable[its] - payout) <= 6e-7 + 1e-6 * is_share * payout + 1e-9 * payout
            )
            known |= (names[its] == _code(offer.name)) & is_priced
            earned = best[its] * (value - payout)
            most = np.maximum(most, earned + 1e-6 * np.abs(earned) - base[its] * payout - price)
        yield "price", ~known
        if not campaign.mandatory:
            cheapest = min(channel_costs[_code(name)] for name in campaign.channels)
            yield "cost", (most < cheapest - 1e-6 * is_share) & ~on_trial[its]


def _best_uplifts(sent: pd.DataFrame, decisions: pa.Table) -> np.ndarray:
    """What `decisions` holds for each message's customer and campaign."""
    rows, positions = sent.row.to_numpy(int), sent.position.to_numpy(int)
    if not decisions["uplifts"].null_count:
        uplifts = pc.list_flatten(decisions["uplifts"]).to_numpy()
        return uplifts.reshape(len(decisions), -1)[rows, positions]
    maps = decisions["open_campaigns"].combine_chunks()
    owners = np.arange(len(maps)).repeat(np.diff(maps.offsets.to_numpy()))
    at = np.searchsorted((owners << 16) + maps.keys.to_numpy(), (rows << 16) + positions)
    return maps.items.field("uplift").to_numpy()[at]


def _times(sent: pd.DataFrame, messages: pa.Table, facts: pa.Table, book: Rulebook) -> Check:
    conf, instants = book.conf, pd.DatetimeIndex(messages["send_at"].to_pandas())
    zones = facts["timezone"].fill_null(conf.timezone).take(sent.row.to_numpy())
    clocks = instants.tz_localize(None).to_numpy().copy()
    for zone in pc.unique(zones).to_pylist():
        its = pc.equal(zones, zone).to_numpy()
        clocks[its] = instants[its].tz_convert(ZoneInfo(zone)).tz_localize(None)
    local = pd.DatetimeIndex(clocks)
    minutes = (60 * local.hour + local.minute).to_numpy()

    def during(hours: Hours) -> np.ndarray:
        return np.array([hours.holds(minute) for minute in range(24 * 60)])[minutes]

    ready = datetime.combine(book.as_of, time(conf.allocation.ready_hour), ZoneInfo(conf.timezone))
    days = (local.normalize() - pd.Timestamp(book.as_of)).days
    yield "send day", (instants < ready) | (days < 0) | (days > 2)
    yield "quiet hours", facts["quiet"].to_numpy()[sent.row] >> (minutes // 30) & 1
    if conf.quiet_hours:
        yield "quiet hours", during(conf.quiet_hours)
    for name, window in conf.send_windows.items():
        yield "send window", pc.equal(messages["send_window"], name).to_numpy() & ~during(window)
    if any(campaign.weekdays for campaign in book.campaigns):
        allowed = np.array([[c.allows_weekday(day) for day in range(7)] for c in book.campaigns])
        yield "weekdays", ~allowed[sent.position.to_numpy(int), local.dayofweek]


def _caps(sent: pd.DataFrame, past: pd.DataFrame, book: Rulebook) -> Check:
    def check(name: str, limits: Caps | Channel, today: pd.DataFrame, other: pd.DataFrame) -> Check:
        count = today.row.value_counts()
        if limits.per_day is not None:
            yield f"daily cap{name}", count > limits.per_day
        for first in range(-6, 1) if limits.per_week is not None else ():
            in_week = other.row[other.days.between(first, first + 6)].value_counts()
            week = count + in_week.reindex(count.index, fill_value=0)
            yield f"weekly cap{name}", week > limits.per_week

    yield from check("", book.conf.caps, sent, past)
    for name, channel in book.conf.channels.items():
        if channel.caps_customers:
            today, other = (rows[rows.channel == _code(name)] for rows in (sent, past))
            yield from check(f" of {name}", channel, today, other)


def _pairs(sent: pd.DataFrame, past: pd.DataFrame, book: Rulebook) -> Check:
    """Each message beside the other messages of its customer, today's or not."""
    spacing, labels = [], []
    for campaign in book.campaigns:
        name, usual = _code(campaign.name), book.conf.caps.cooldown_days
        cooldown = usual if campaign.cooldown_days is None else campaign.cooldown_days
        spacing.append(("cool-down", name, name, cooldown))
        apart = [("not_within", *rule) for rule in campaign.not_within.items()]
        for rule, other, days in apart + [
            ("never_with", other, 0) for other in campaign.never_with
        ]:
            spacing += [(rule, name, _code(other), days), (rule, _code(other), name, days)]
        labels += [("one per theme", name, topic) for topic in campaign.about.topics]
        labels += [
            ("one per group", name, group) for group in {*map(str.casefold, campaign.groups)}
        ]

    today = sent[["row", "campaign"]].assign(days=0).reset_index()
    others = pd.concat([today, past[["row", "campaign", "days"]].assign(index=-1)])
    rules = pd.DataFrame(spacing, columns=["rule", "campaign", "other", "apart"])
    ruled = today.drop(columns="days").merge(rules.drop(columns="rule").reset_index(names="number"))
    pairs = ruled.merge(others.rename(columns={"campaign": "other"}), on=["row", "other"])
    is_close = (pairs.index_x != pairs.index_y) & (pairs.days.abs() <= pairs.apart)
    yield from rules.rule[pairs.number[is_close]].value_counts().items()

    named = pd.DataFrame(labels, columns=["rule", "campaign", "label"]).astype({"campaign": int})
    named = named[named.duplicated(["rule", "label"], keep=False)]
    for rule, its in named.groupby("rule"):
        numbered = its[["campaign"]].assign(label=its.label.factorize()[0])
        yield rule, today.merge(numbered).duplicated(["row", "label"])


def _unnest(lists: pa.ChunkedArray, book: Rulebook) -> pd.DataFrame:
    """A row for each element of a column of campaign names, or of messages."""
    renamed = {_code(old): _code(c.name) for c in book.campaigns for old in c.formerly}
    lists = lists.combine_chunks()
    items, rows = pc.list_flatten(lists), pc.list_parent_indices(lists).to_numpy()
    if not pa.types.is_struct(items.type):
        return pd.DataFrame({"row": rows, "campaign": _codes(items, renamed)})
    names = {
        "campaign": _codes(items.field("campaign"), renamed),
        "channel": _codes(items.field("channel")),
    }
    return pd.DataFrame({"row": rows, **names, "days": items.field("days").to_numpy()})


def _codes(names: pa.Array | pa.ChunkedArray, renamed: Mapping[int, int] = {}) -> np.ndarray:
    distinct = pc.unique(names)
    folded = np.array([renamed.get(name, name) for name in map(_code, distinct.to_pylist())], int)
    return folded[pc.index_in(names, distinct).to_numpy()]


@cache
def _code(name: str) -> int:
    """A number for a name in any spelling. Pandas joins numbers several times faster than text."""
    return int.from_bytes(blake2b(key(name).encode(), digest_size=6).digest())
