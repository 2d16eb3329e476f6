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
from themecast.allocation.decision_rows import decision_rows
from themecast.allocation.night import Choice, Night
from themecast.allocation.rules.audit import check_customers
from themecast.allocation.rules.facts import Facts
from themecast.allocation.rules.reasons import Reason
from themecast.allocation.rules.rulebook import MICROS
from themecast.allocation.rules.screening import Screening, first_reasons
from themecast.allocation.sending import Sends, choose_sends
from themecast.bandits.slates import slots_of
from themecast.ingest.text import key

_MONEY = pa.decimal128(24, 6)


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


def record(
    facts: Facts, screening: Screening, night: Night, policy_version: str
) -> DecisionRecords:
    """The rows for the block that these facts were screened into, without `as_of`."""
    book, pairs, count = night.book, facts.pairs, len(night.book.campaigns)
    choice = night.choose(screening.block)
    sends = choose_sends(facts, screening, choice.chosen, night)
    sent = pairs.at(sends.pairs)
    reasons = first_reasons(screening.reasons, _losses(facts, screening, choice, ~sent, night))
    messages = _messages(facts, screening, choice, sends)
    decisions = decision_rows(facts, screening, choice, reasons, messages, policy_version)

    published = facts.history.where(facts.history.days == 0)
    kept = published.campaigns[
        np.append(sent, False)[pairs.find(published.customers, published.campaigns)]
    ]
    controls = (reasons == Reason.HOLDOUT) | (reasons == Reason.CAMPAIGN_HOLDOUT)
    tolls = screening.best.values[sends.pairs] - screening.best.worths[sends.pairs]
    totals = PlanTotals(
        reasons=_count_reasons(facts, reasons),
        values=np.bincount(sends.campaigns, sends.values, count),
        tolls=np.bincount(sends.campaigns, tolls.clip(0), count),
        costs=_sums(messages, "cost", book.names),
        rewards=_sums(messages, "reward", book.names),
        unchanged=np.bincount(kept, None, count),
        customers=Counter(
            scored=len(facts),
            reached=int(np.count_nonzero(np.bincount(sends.rows))),
            **{
                name: pc.sum(decisions[name]).as_py()
                for name in ("eligible", "holdout", "explored")
            },
        ),
        by_campaign=_count(messages["campaign"]),
        by_channel=_count(messages["channel"]),
        by_offer=np.bincount(sends.drawn.offer, None, len(book.offers)),
        breaches=check_customers(messages, decisions, facts.table, book),
        sends=evidence(facts, messages, sends.pairs, controls, book.by_campaign(night.sent)),
    )
    return DecisionRecords(decisions, messages, totals)


def _count_reasons(facts: Facts, reasons: np.ndarray) -> np.ndarray:
    """(campaigns, reasons) customers, from the (pairs,) reasons."""
    book, codes = facts.book, max(Reason) + 1
    cells = facts.pairs.campaigns * codes + reasons
    counts = np.bincount(cells, None, len(book.campaigns) * codes).reshape(-1, codes)
    by_weekday = np.bincount(facts.days.weekdays, None, 7)
    counts[:, Reason.NOT_RUNNING] = by_weekday @ ~(book.running & book.weekdays)
    counts[:, Reason.ELIGIBILITY] = len(facts) - counts.sum(axis=1)
    return counts


def _losses(
    facts: Facts, screening: Screening, choice: Choice, unsent: np.ndarray, night: Night
) -> Iterator[tuple[Reason, np.ndarray]]:
    """Why an open campaign was not sent: each cause, with its (pairs,)."""
    book, pairs, block, rules = night.book, facts.pairs, screening.block, night.rules
    left, full = block.after(choice.chosen, rules.sets), rules.after(night.sent).most == 0

    def without(entries: np.ndarray) -> np.ndarray:
        return unsent & ~pairs.at(screening.pairs[entries])

    def of(campaigns: np.ndarray) -> np.ndarray:
        return unsent & pairs.of_campaigns(campaigns)

    yield Reason.PAUSED, of(night.shortfalls > 0)
    yield Reason.EXPLORATION, of(~book.mandatory) & pairs.of_customers(choice.explored)
    if len(rules.sets.exclusive):
        rows = block.rows[choice.chosen]
        others, taken = (
            block.entries_of(rows),
            block.options[choice.chosen].repeat(block.sizes[rows]),
        )
        excluded = others[rules.sets.conflict(taken, block.options[others])]
        yield Reason.EXCLUSION, unsent & pairs.at(screening.pairs[excluded])
    yield Reason.CAP, unsent & pairs.of_customers(left.cap <= 0)
    yield Reason.CHANNEL_CAP, without(left.open)
    yield Reason.BUDGET, of(night.short_of_money & (book.by_campaign(night.sent) < book.quotas))
    yield Reason.QUOTA, of(full[: len(book.campaigns)])
    yield Reason.CHANNEL_CAPACITY, without(left.open & (rules.by_option(full) == 0)[block.options])
    yield Reason.BUDGET, of(book.priced)  # such as one message that the day cannot pay for
    yield Reason.NOT_REACHED, unsent


def _messages(facts: Facts, screening: Screening, choice: Choice, sends: Sends) -> pa.Table:
    book, rows, drawn = facts.book, sends.rows, sends.drawn
    campaigns, costs = sends.campaigns, pa.array(book.exact_costs.ravel(), _MONEY)

    placements, positions = zip(*slots_of(book.conf.bandits.slate), (None, None), strict=True)
    about = [campaign.about for campaign in book.campaigns]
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
            "theme": of_campaign([subject.theme_text for subject in about], pa.string()),
            "product": of_campaign([c.product for c in book.campaigns], pa.string()),
            "channel": pa.array(book.channels).take(drawn.channel),
            "send_window": pa.array(list(book.conf.send_windows)).take(drawn.window),
            "send_at": instants(sends.send_at),
            "expires_at": instants(sends.expires_at),
            "placement": pa.array(placements, pa.string()).take(place),
            "position": pa.array(positions, pa.int32()).take(place),
            "timing_propensity": drawn.propensity,
            "slot_propensity": drawn.place_propensity,
            "score": facts.scores[sends.pairs],
            "expected_value": pa.array(sends.values).cast(_MONEY, safe=False),
            "cost": costs.take(drawn.offer * len(book.channels) + drawn.channel),
            "mandatory": book.mandatory[campaigns],
            "explored": choice.drawn[sends.entries],
            "base_chance": drawn.base.astype(np.float32),
            "uplift": drawn.added.astype(np.float32),
            "reward": pa.array(sends.rewards / MICROS).cast(_MONEY, safe=False),
            "reward_per_conversion": pa.array(drawn.reward).cast(_MONEY, safe=False),
            "offer_propensity": drawn.offer_propensity,
            "on_trial": screening.on_trial[sends.entries],
            "timezone": facts.table["timezone"].take(rows),
            "merchant": of_campaign([subject.merchant_text for subject in about], pa.string()),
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


def _sums(messages: pa.Table, column: str, campaigns: list[str]) -> np.ndarray:
    sums = messages.group_by("campaign", use_threads=False).aggregate([(column, "sum")]).to_pydict()
    found = dict(zip(sums["campaign"], sums[f"{column}_sum"], strict=True))
    return np.array([found.get(name, Decimal(0)) for name in campaigns])


def _count(names: pa.ChunkedArray) -> Counter[str]:
    return Counter({row["values"]: row["counts"] for row in pc.value_counts(names).to_pylist()})
