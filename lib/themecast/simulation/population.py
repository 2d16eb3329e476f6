"""Who the simulated customers are. Each trait depends only on the seed and the customer."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from themecast import hash_random
from themecast.simulation.bank import Bank
from themecast.simulation.catalogue import CUSTOMER_TYPES, categories

_REGIONS = ("north", "south", "east", "west", "central")
_PAY_DAYS = np.array([1, 15, 25, 28])
_ACTIVITY_SPREAD = 0.5
_TASTE_SPREAD = 1.1


@dataclass(frozen=True)
class Customers:
    """Some customers of a bank; every array has one entry per customer.

    `key` seeds all of a customer's draws. `activity` multiplies the bank's rate and has mean 1.
    """

    number: np.ndarray
    key: np.ndarray
    kind: np.ndarray
    activity: np.ndarray
    pay_day: np.ndarray

    @classmethod
    def of(cls, bank: Bank, customers: range) -> "Customers":
        """The customers with these numbers."""
        number = np.arange(customers.start, customers.stop, customers.step)
        key = hash_random.bits(bank.seed, number)
        edges = np.cumsum([kind.share for kind in CUSTOMER_TYPES])[:-1]
        spread = np.clip(hash_random.normal("activity", key), -3, 3) * _ACTIVITY_SPREAD
        return cls(
            number=number,
            key=key,
            kind=np.searchsorted(edges, hash_random.uniform("kind", key)),
            activity=np.exp(spread - _ACTIVITY_SPREAD**2 / 2),
            pay_day=_PAY_DAYS[below(len(_PAY_DAYS), "pay day", key)],
        )

    def ids(self) -> pa.Array:
        """Customer ids: nine digits, with leading zeros."""
        return pc.utf8_lpad(pa.array(self.number + 1).cast(pa.string()), 9, "0")

    def tastes(self) -> np.ndarray:
        """(customers, categories) shares of everyday purchases: the type's, tilted by person."""
        appeal = categories().appeal[self.kind]
        tilt = hash_random.normal("taste", self.key[:, None], np.arange(appeal.shape[1]))
        weights = appeal * np.exp(_TASTE_SPREAD * tilt)
        return weights / weights.sum(axis=1, keepdims=True)


def below(limit: int, stream: str, *keys: np.ndarray) -> np.ndarray:
    """Keyed whole numbers from 0 to limit - 1."""
    return (hash_random.uniform(stream, *keys) * limit).astype(np.int64)


def customers(bank: Bank, numbers: range | None = None) -> pa.Table:
    """One row per customer: customer_id, segment, age, income, region and tenure_months."""
    people = Customers.of(bank, range(bank.customers) if numbers is None else numbers)
    age = np.array([kind.age for kind in CUSTOMER_TYPES])[people.kind]
    age = np.maximum(18, age * np.exp(0.12 * hash_random.normal("age", people.key)))
    income = np.array([kind.income for kind in CUSTOMER_TYPES])[people.kind]
    income = income * people.activity**0.3 * np.exp(0.25 * hash_random.normal("income", people.key))
    return pa.table(
        {
            "customer_id": people.ids(),
            "segment": pa.array([kind.name for kind in CUSTOMER_TYPES]).take(people.kind),
            "age": age.astype(np.int32),
            "income": income.round(-2),
            "region": pa.array(_REGIONS).take(below(len(_REGIONS), "region", people.key)),
            "tenure_months": ((age - 17) * 6 * hash_random.uniform("tenure", people.key)).astype(
                "i4"
            ),
        }
    )
