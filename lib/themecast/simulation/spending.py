"""When the simulated customers buy, and in which category.

Every draw is keyed by customer and day, so any customers and any days can be simulated alone.
"""

from typing import NamedTuple

import numpy as np

from themecast import hash_random
from themecast.simulation.bank import Bank
from themecast.simulation.catalogue import BILLS, EPISODES, HABITS, categories
from themecast.simulation.population import Customers, below

_HOUR = 3_600
_MONTH = 365.25 / 12
_WEEKDAY_LIFT = np.array([0.85, 0.85, 0.9, 0.95, 1.2, 1.35, 0.9])  # Monday first; mean 1
_PAY_LIFT, _PAY_LIFT_DAYS = 1.6, 4
_HABIT_KEPT = 0.8
_SEQUEL_FOLLOWS = 0.9
_REFUND_DAYS = 10
_TASTE_BITS = 32


class Purchases(NamedTuple):
    """One entry per row. `who` indexes the population, and `day` counts from 1970.

    `key` identifies the row. `price_key` draws its amount and merchant, so that the instalments
    of a bill agree, as do a refund and its purchase. `sign` is -1 for a refund.
    """

    who: np.ndarray
    day: np.ndarray
    second: np.ndarray
    category: np.ndarray
    key: np.ndarray
    price_key: np.ndarray
    sign: np.ndarray

    def where(self, keep: np.ndarray) -> "Purchases":
        """The rows that a mask or an index selects."""
        return Purchases(*(column[keep] for column in self))


def purchases(bank: Bank, people: Customers, first: int, stop: int) -> Purchases:
    """Every purchase and refund of these customers on the days [first, stop), in no order."""
    longest = max(len(episode.sequels) for episode in EPISODES)
    days = np.arange(first - max(_REFUND_DAYS, bank.sequel_days[1] + longest), stop)
    rate = bank.daily_rate * people.activity
    bill_rate = np.minimum(rate * bank.bill_share, len(BILLS) / _MONTH)
    habit_rate = np.minimum(rate * bank.habit_share, len(HABITS) * _HABIT_KEPT / 7)
    episode_rate = rate * bank.episode_share
    everyday_rate = np.maximum(rate - bill_rate - habit_rate - episode_rate, 0)
    everyday = _everyday(people, days, everyday_rate)
    parts = [
        everyday,
        _refunds(everyday, bank.refund_share),
        _bills(people, days, bill_rate),
        _habits(people, days, habit_rate),
        *_episodes(bank, people, days, episode_rate),
    ]
    rows = Purchases(*map(np.concatenate, zip(*parts, strict=True)))
    return rows.where((rows.day >= first) & (rows.day < stop))


def _at_usual_hour(
    who: np.ndarray, day: np.ndarray, category: np.ndarray, key: np.ndarray
) -> Purchases:
    spread = hash_random.uniform("hour", key) - hash_random.uniform("minute", key)
    hour = np.clip(categories().hour[category] + 4 * spread, 0.5, 23.5)
    return Purchases(who, day, (hour * _HOUR).astype(int), category, key, key, np.ones_like(who))


def _weekday(days: np.ndarray) -> np.ndarray:
    return (days + 3) % 7


def _day_of_month(days: np.ndarray) -> np.ndarray:
    dates = days.astype("datetime64[D]")
    return (dates - dates.astype("datetime64[M]")).astype(int) + 1


def _arrivals(
    people: Customers, days: np.ndarray, mean: np.ndarray, stream: str
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The customer, day and key of Poisson arrivals, whose mean is per customer and day."""
    counts = hash_random.poisson(mean, stream, people.key[:, None], days)
    who, column = np.nonzero(counts)
    repeats = counts[who, column]
    nth = np.arange(repeats.sum()) - np.repeat(np.cumsum(repeats) - repeats, repeats)
    who, day = np.repeat(who, repeats), np.repeat(days[column], repeats)
    return who, day, hash_random.bits(hash_random.bits(stream, people.key)[who], day, nth)


def _everyday(people: Customers, days: np.ndarray, rate: np.ndarray) -> Purchases:
    """Purchases drawn from each customer's tastes: more at weekends and after pay day."""
    just_paid = (_day_of_month(days) - np.arange(32)[:, None]) % 31 < _PAY_LIFT_DAYS
    lift = np.where(just_paid, _PAY_LIFT, 1) / (1 + (_PAY_LIFT - 1) * _PAY_LIFT_DAYS / _MONTH)
    mean = rate[:, None] * (lift * _WEEKDAY_LIFT[_weekday(days)])[people.pay_day]
    who, day, key = _arrivals(people, days, mean, "everyday")
    # One search serves all customers. Whole numbers keep it exact wherever a customer sits.
    tastes = people.tastes()
    edges = (np.cumsum(tastes, axis=1) * 2**_TASTE_BITS).astype(np.int64)
    edges[:, -1] = 2**_TASTE_BITS
    edges += np.arange(len(edges))[:, None] << _TASTE_BITS
    draws = (who << _TASTE_BITS) + below(2**_TASTE_BITS, "category", key)
    category = np.searchsorted(edges.ravel(), draws, side="right") % tastes.shape[1]
    return _at_usual_hour(who, day, category, key)


def _refunds(bought: Purchases, share: float) -> Purchases:
    back = bought.where(hash_random.uniform("refunded", bought.key) < share)
    return back._replace(
        day=back.day + 1 + below(_REFUND_DAYS, "refund day", back.key),
        key=hash_random.bits("refund", back.key),
        sign=-back.sign,
    )


def _commitments(
    people: Customers, codes: tuple[str, ...], mean: np.ndarray, stream: str
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The customer, category and key of each bill or habit held; `mean` is per customer."""
    keys = hash_random.bits(stream, people.key[:, None], np.arange(len(codes)))
    who, which = np.nonzero(hash_random.uniform("held", keys) < mean[:, None] / len(codes))
    return who, categories().index(codes)[which], keys[who, which]


def _bills(people: Customers, days: np.ndarray, rate: np.ndarray) -> Purchases:
    """The same amount to the same merchant on the same day of each month."""
    who, category, key = _commitments(people, BILLS, rate * _MONTH, "bill")
    bill, column = np.nonzero(1 + below(28, "due", key)[:, None] == _day_of_month(days))
    day = days[column]
    rows = _at_usual_hour(who[bill], day, category[bill], hash_random.bits(key[bill], day))
    return rows._replace(price_key=key[bill])


def _habits(people: Customers, days: np.ndarray, rate: np.ndarray) -> Purchases:
    """The same category on the same day of most weeks."""
    who, category, key = _commitments(people, HABITS, rate * 7 / _HABIT_KEPT, "habit")
    habit, column = np.nonzero(below(7, "weekday", key)[:, None] == _weekday(days))
    day = days[column]
    rows = _at_usual_hour(who[habit], day, category[habit], hash_random.bits(key[habit], day))
    return rows.where(hash_random.uniform("kept", rows.key) < _HABIT_KEPT)


def _episodes(bank: Bank, people: Customers, days: np.ndarray, rate: np.ndarray) -> list[Purchases]:
    """Openings, an hour apart on one day, and the sequels that their order foretells."""
    length = np.mean([len(e.opening) + _SEQUEL_FOLLOWS * len(e.sequels) for e in EPISODES])
    starts = _arrivals(people, days, rate[:, None] / length, "episode")
    kind = below(len(EPISODES), "kind", starts[2])
    fewest, most = bank.sequel_days
    parts = []
    for number, episode in enumerate(EPISODES):
        who, day, key = (column[kind == number] for column in starts)
        begins = 9 * _HOUR + below(10 * _HOUR, "begins", key)
        reverse = bank.shuffled & (hash_random.uniform("reversed", key) < 0.5)
        for step, category in enumerate(categories().index(episode.opening)):
            rows = _at_usual_hour(
                who, day, np.full_like(who, category), hash_random.bits(key, step)
            )
            place = np.where(reverse, len(episode.opening) - 1 - step, step)
            parts.append(rows._replace(second=begins + place * _HOUR))
        follows = hash_random.uniform("follows", key) < _SEQUEL_FOLLOWS
        later = day + fewest + below(most - fewest + 1, "wait", key)
        for step, category in enumerate(categories().index(episode.sequels)):
            row_key = hash_random.bits("sequel", key, step)
            rows = _at_usual_hour(who, later + step, np.full_like(who, category), row_key)
            parts.append(rows.where(follows))
    return parts
