"""Turns a block's part of the night into rows of `decisions` and `messages`, and audits them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from themecast import hash_random
from themecast.allocation.choosing import evidence
from themecast.allocation.night import Choice, Night
from themecast.allocation.rules.audit import check_customers
from themecast.allocation.rules.facts import Facts
from themecast.allocation.rules.reasons import Reason
from themecast.allocation.rules.rulebook import MICROS
from themecast.allocation.rules.screening import Screening, first_reasons, screen
from themecast.allocation.sending import Sends, choose_sends
from themecast.allocation.solver.problem import Block, count_in
from themecast.bandits.slates import slots_of
from themecast.ingest.text import key

_MONEY = pa.decimal128(24, 6)
_OPEN_CAMPAIGN = pa.struct(
    {
        "score": pa.float32(),
        "uplift": pa.float32(),
        "reason": pa.int8(),
        "expected_value": pa.float32(),
    }
)


@dataclass(frozen=True)
class PlanTotals:
    """Sums over some customers."""

    reasons: np.ndarray
    """(campaigns, reasons) customers."""
    values: np.ndarray
    """(campaigns,): the messages' expected value, less their costs and rewards."""
    tolls: np.ndarray
    """(campaigns,): what the solver took off that value for the fatigue that they cause."""
    costs: np.ndarray
    """(campaigns,) of Decimal."""
    rewards: np.ndarray
    """(campaigns,) of Decimal: as expected."""
    unchanged: np.ndarray
    """(campaigns,): the messages whose customer has that campaign in the published plan too."""
    customers: Counter[str]
    by_campaign: Counter[str]
    by_channel: Counter[str]
    by_offer: np.ndarray
    """(offers,) messages."""
    breaches: Counter[str]
    sends: pa.Table
    """Rows of `sends`: a bounded sample for the response model."""

    def __add__(self, other: "PlanTotals") -> "PlanTotals":
        *sums, sends = zip(vars(self).values(), vars(other).values(), strict=True)
        return PlanTotals(*(a + b for a, b in sums), sends=pa.concat_tables(sends))  # type: ignore[misc]


@dataclass(frozen=True)
class DecisionRecords:
    decisions: pa.Table
    messages: pa.Table
    totals: PlanTotals


def record(facts: Facts, number: int, night: Night, policy_version: str) -> DecisionRecords:
    """The rows for the block of this number, without `as_of`."""
    book, screening = night.book, screen(facts, number)
    choice = night.choose(screening.block)
    sent = count_in(choice.chosen, book.members) > 0
    reasons = first_reasons(screening.reasons, _losses(screening.block, choice, sent, night))
    sends = choose_sends(facts, screening.block, choice.chosen, night)
    drawn, campaigns = sends.drawn, book.campaign_of[sends.options]
    values = book.net_values(drawn.offer, drawn.channel, drawn.base, drawn.added)
    messages = _messages(facts, screening, choice, sends, values)
    decisions = _decisions(facts, screening, choice, reasons, messages, policy_version)

    published = facts.history.where((facts.history.days == 0) & (facts.history.campaigns >= 0))
    kept = published.campaigns[sent[published.customers, published.campaigns]]
    controls = (reasons == Reason.HOLDOUT) | (reasons == Reason.CAMPAIGN_HOLDOUT)
    valued, worths = (
        best[sends.rows, campaigns] for best in (screening.best.values, screening.best.worths)
    )
    totals = PlanTotals(
        reasons=np.array([np.bincount(column, None, len(Reason)) for column in reasons.T]),
        values=np.bincount(campaigns, values, len(book.campaigns)),
        tolls=np.bincount(campaigns, (valued - worths).clip(0), len(book.campaigns)),
        costs=_sums(messages, "cost", book.names),
        rewards=_sums(messages, "reward", book.names),
        unchanged=np.bincount(kept, None, len(book.campaigns)),
        customers=Counter(
            scored=len(facts),
            reached=int(sent.any(axis=1).sum()),
            **{
                name: pc.sum(decisions[name]).as_py()
                for name in ("eligible", "holdout", "explored")
            },
        ),
        by_campaign=_count(messages["campaign"]),
        by_channel=_count(messages["channel"]),
        by_offer=np.bincount(drawn.offer, None, len(book.offers)),
        breaches=check_customers(messages, decisions, facts.table, book),
        sends=evidence(facts, messages, sends.rows, controls, book.members @ night.sent),
    )
    return DecisionRecords(decisions, messages, totals)


def _losses(
    block: Block, choice: Choice, sent: np.ndarray, night: Night
) -> Iterator[tuple[Reason, np.ndarray]]:
    """Why an open campaign was not sent."""
    book, rules, unsent = night.book, night.rules, ~sent
    left, full = block.after(choice.chosen, rules), rules.after(night.sent).most == 0
    at_limit = full[: len(book.campaigns)] & unsent
    has_capacity = ~rules.resources[full].any(axis=0)
    excluded = (count_in(sent, book.clashes) > 0) & unsent
    possible = count_in(left.open, book.members) > 0
    optional = ~book.mandatory
    yield Reason.PAUSED, night.shortfalls > 0
    yield Reason.EXPLORATION, choice.explored[:, None] & unsent & optional
    yield Reason.EXCLUSION, excluded
    yield Reason.CAP, (left.cap <= 0)[:, None] & unsent
    yield Reason.CHANNEL_CAP, ~possible & unsent
    yield Reason.BUDGET, unsent & night.short_of_money & (night.sent @ book.members.T < book.quotas)
    yield Reason.QUOTA, at_limit
    yield Reason.CHANNEL_CAPACITY, (count_in(left.open & has_capacity, book.members) == 0) & unsent
    yield Reason.BUDGET, unsent & book.priced  # such as one message that the day cannot pay for
    yield Reason.NOT_REACHED, unsent


def _messages(
    facts: Facts, screening: Screening, choice: Choice, sends: Sends, values: np.ndarray
) -> pa.Table:
    book, rows, drawn = facts.book, sends.rows, sends.drawn
    campaigns, costs = book.campaign_of[sends.options], pa.array(book.exact_costs.ravel(), _MONEY)

    placements, positions = zip(*slots_of(book.conf.bandits.slate), (None, None), strict=True)
    place = drawn.place % len(placements)

    def of_campaign(values: Sequence[object], kind: pa.DataType) -> pa.Array:
        return pa.array(values, kind).take(campaigns)

    def instants(seconds: np.ndarray) -> pa.Array:
        return pa.array(seconds * 1_000_000, pa.timestamp("us", "UTC"))

    return pa.table(
        {
            "message_id": _message_ids(facts, rows, campaigns),
            "customer_id": facts.table["customer_id"].take(rows),
            "campaign": of_campaign(book.names, pa.string()),
            "offer": pa.array(book.offer_names).take(drawn.offer),
            "theme": of_campaign([c.theme for c in book.campaigns], pa.string()),
            "product": of_campaign([c.product for c in book.campaigns], pa.string()),
            "channel": pa.array(book.channels).take(drawn.channel),
            "send_window": pa.array(list(book.conf.send_windows)).take(drawn.window),
            "send_at": instants(sends.send_at),
            "expires_at": instants(sends.expires_at),
            "placement": pa.array(placements, pa.string()).take(place),
            "position": pa.array(positions, pa.int32()).take(place),
            "timing_propensity": drawn.propensity,
            "slot_propensity": drawn.place_propensity,
            "score": facts.scores[rows, campaigns],
            "expected_value": pa.array(values).cast(_MONEY, safe=False),
            "cost": costs.take(drawn.offer * len(book.channels) + drawn.channel),
            "mandatory": book.mandatory[campaigns],
            "explored": choice.drawn[rows, sends.options],
            "base_chance": drawn.base.astype(np.float32),
            "uplift": drawn.added.astype(np.float32),
            "reward": pa.array(sends.rewards / MICROS).cast(_MONEY, safe=False),
            "reward_per_conversion": pa.array([o.reward for o in book.offers], _MONEY).take(
                drawn.offer
            ),
            "offer_propensity": drawn.offer_propensity,
            "on_trial": screening.on_trial[rows, sends.options],
            "timezone": facts.table["timezone"].take(rows),
        }
    )


def _message_ids(facts: Facts, rows: np.ndarray, campaigns: np.ndarray) -> pa.Array:
    """The day, then hashes of the campaign and of the customer, which show neither."""
    book = facts.book
    of_campaign = hash_random.text_keys(key(c.all_names[0]) for c in book.campaigns)[campaigns]
    of_customer = hash_random.bits(
        book.as_of.toordinal(), of_campaign, facts.table["identity"].to_numpy()[rows]
    )
    digits = np.column_stack([of_campaign, of_customer]).astype(">u8").tobytes().hex().encode()
    hashes = pa.array(np.frombuffer(digits, "S32")).cast(pa.string())
    return pc.binary_join_element_wise(f"{book.as_of:%Y%m%d}", hashes, "-")


def _decisions(
    facts: Facts,
    screening: Screening,
    choice: Choice,
    reasons: np.ndarray,
    messages: pa.Table,
    policy_version: str,
) -> pa.Table:
    sizes, delivery = choice.chosen.sum(axis=1), choice.option_propensities.copy()
    chances = pc.multiply(messages["timing_propensity"], messages["slot_propensity"])
    np.multiply.at(delivery, np.nonzero(choice.chosen)[0], chances.to_numpy())
    held_out = pa.array(facts.book.names).take(np.nonzero(facts.campaign_holdouts)[1])
    by_campaign = np.full(len(facts), len(facts.book.campaigns))
    values = screening.best.values.ravel()
    return pa.table(
        {
            "customer_id": facts.table["customer_id"],
            "eligible": ((reasons == Reason.SENT) | (reasons >= Reason.HOLDOUT)).any(axis=1),
            "bundle": _lists(messages["campaign"].combine_chunks(), sizes),
            "channels": _lists(messages["channel"].combine_chunks(), sizes),
            "send_windows": _lists(messages["send_window"].combine_chunks(), sizes),
            "propensity": choice.propensities,
            "delivery_propensity": delivery,
            "context": _contexts(facts, sizes > 0),
            "explored": choice.explored & screening.block.open.any(axis=1),
            "holdout": facts.holdout,
            "campaign_holdouts": _lists(held_out, facts.campaign_holdouts.sum(axis=1)),
            "cap": screening.block.cap.astype(np.int32),
            "messages_last_week": facts.messages_last_week.astype(np.int32),
            "scores": _lists(pa.array(facts.scores.ravel()), by_campaign),
            "uplifts": _lists(pa.array(screening.best.uplifts.ravel()), by_campaign),
            "reasons": _lists(pa.array(reasons.ravel()), by_campaign),
            "model_version": facts.table["model_version"],
            "is_fallback": facts.table["is_fallback"],
            "policy_version": pa.repeat(policy_version, len(facts)),
            "expected_values": _lists(pa.array(values, mask=np.isinf(values)), by_campaign),
            "open_campaigns": pa.nulls(len(facts), pa.map_(pa.int32(), _OPEN_CAMPAIGN)),
        }
    )


def _contexts(facts: Facts, reached: np.ndarray) -> pa.Array:
    """A map for each customer; empty for those without a message."""
    values = np.column_stack(list(facts.context.values()))[reached]
    names = pa.array(list(facts.context)).take(np.indices(values.shape)[1].ravel())
    offsets = np.append(0, reached.cumsum() * values.shape[1]).astype(np.int32)
    return pa.MapArray.from_arrays(offsets, names, values.ravel())


def _lists(items: pa.Array, sizes: np.ndarray) -> pa.Array:
    return pa.ListArray.from_arrays(np.append(0, sizes.cumsum()).astype(np.int32), items)


def _sums(messages: pa.Table, column: str, campaigns: list[str]) -> np.ndarray:
    sums = messages.group_by("campaign", use_threads=False).aggregate([(column, "sum")]).to_pydict()
    found = dict(zip(sums["campaign"], sums[f"{column}_sum"], strict=True))
    return np.array([found.get(name, Decimal(0)) for name in campaigns])


def _count(names: pa.ChunkedArray) -> Counter[str]:
    return Counter({row["values"]: row["counts"] for row in pc.value_counts(names).to_pylist()})
