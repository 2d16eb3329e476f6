"""The banking products that the simulated customers hold, month by month. All invented.

Each month a customer may acquire or drop each product. The chance depends on their segment, age
and income, on a hidden appetite and hidden likings, on the products that they hold or have held,
on the season, on hidden life events, and on what they spent in the month before.

The process was fixed before any model was run on it: do not tune it to a result.
"""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from themecast import hash_random
from themecast.simulation.bank import Bank
from themecast.simulation.catalogue import CUSTOMER_TYPES, categories
from themecast.simulation.population import Customers, below, customers
from themecast.simulation.spending import purchases

_EARLIER_MONTHS = 48
_LIFE_EVENTS = {"move": 0.006, "job": 0.012, "child": 0.004}
"""The monthly chance of each. It raises its products' chances for _EVENT_MONTHS."""
_EVENT_MONTHS, _EVENT_LIFT = 4, 15
_SPENDING_LIFT, _SEASON_LIFT = 4, 3
_JOINERS, _LEAVING, _GAPS, _NO_INCOME = 0.12, 0.003, 0.005, 0.2
_BLOCK = 2_000


@dataclass(frozen=True)
class Product:
    """Monthly chances of being acquired and dropped, and what multiplies the first.

    Attributes:
        age: The age at which it appeals most, if any.
        wealth: The power of relative income.
        by: A factor for each segment that favours it, and each product that leads to it.
        comeback: The factor for a former holder.
        spending: The merchant categories that make it likelier in the month after.
        season: The months of the year, from 1, in which it is likelier.
    """

    name: str
    acquire: float
    drop: float
    age: int | None = None
    wealth: float = 0.0
    by: dict[str, float] = field(default_factory=dict)
    comeback: float = 1.0
    events: tuple[str, ...] = ()
    spending: tuple[str, ...] = ()
    season: tuple[int, ...] = ()


PRODUCTS = (
    Product("current account", 0.05, 0.004),
    Product("payroll account", 0.004, 0.015, 35, by={"current account": 2}, events=("job",)),
    Product("direct debit", 0.004, 0.05, by={"payroll account": 4}, comeback=8, events=("move",)),
    Product("credit card", 0.003, 0.06, 40, 0.6, {"payroll account": 2, "traveller": 2}, 10),
    Product("travel card", 0.0008, 0.03, None, 0.7,
            {"credit card": 3}, 2, (), ("4511", "4722"), (5, 6)),
    Product("overdraft", 0.002, 0.12, 30, -0.7,
            {"current account": 2, "student": 2}, 12, season=(1,)),
    Product("savings account", 0.004, 0.01, wealth=0.4, by={"payroll account": 2}, season=(1,)),
    Product("term deposit", 0.0008, 0.07, 68, 0.6, {"savings account": 4}, 8),
    Product("investment fund", 0.0006, 0.015, 55, 1.2, {"term deposit": 3, "savings account": 2}),
    Product("brokerage", 0.0004, 0.01, 45, 1.3, {"investment fund": 5}, spending=("6211",)),
    Product("pension plan", 0.001, 0.003, 50, 0.8,
            {"payroll account": 3}, 1, ("job",), (), (11, 12)),
    Product("mortgage", 0.0006, 0.004, 36, 0.7,
            {"savings account": 3}, 0.3, ("move",), ("8111", "4214")),
    Product("home insurance", 0.001, 0.015, 45, 0.3, {"mortgage": 25}, 1, ("move",), ("5712",)),
    Product("life insurance", 0.0006, 0.008, 42, 0.4, {"mortgage": 6, "family": 2}, 1, ("child",)),
    Product("car loan", 0.0008, 0.025, 38, by={"trader": 2}, spending=("5511", "5571", "7549")),
    Product("car insurance", 0.001, 0.03, by={"car loan": 15}, comeback=2, spending=("7538",)),
    Product("personal loan", 0.001, 0.04, 38, -0.4, {"overdraft": 5}, 3, (), ("5722", "1711")),
    Product("student loan", 0.0004, 0.02, 20, by={"student": 15}, spending=("8220",), season=(9,)),
    Product("junior account", 0.0005, 0.004, 36, 0, {"family": 5}, 1, ("child",), ("8351", "5641")),
    Product("business account", 0.0004, 0.008, by={"trader": 20}, spending=("8931", "7311")),
    Product("tax payments", 0.001, 0.1, 50, 0.5, {"business account": 8}, 6, season=(4, 6)),
    Product("travel insurance", 0.001, 0.15, None, 0.5,
            {"travel card": 4}, 5, (), ("4511", "4411"), (6, 7)),
)  # fmt: skip


def holdings(bank: Bank) -> pa.Table:
    """A row per customer and whole month of the bank: attributes, and a 0 or 1 for each product.

    Some customers join late and some leave. A few rows are missing, and some incomes.
    """
    numbers = range(bank.customers)
    return pa.concat_tables(_block(bank, numbers[at : at + _BLOCK]) for at in numbers[::_BLOCK])


def _block(bank: Bank, numbers: range) -> pa.Table:
    people, given = Customers.of(bank, numbers), customers(bank, numbers)
    months = np.arange(*np.array([bank.start, bank.end], "datetime64[M]"))
    steps, key = np.arange(len(months)), people.key
    joins = np.where(
        hash_random.uniform("joins", key) < _JOINERS,
        below(len(months), "joined", key),
        -_EARLIER_MONTHS,
    )
    leaves = (
        np.maximum(joins, 0) + 1 + np.log(hash_random.uniform("leaves", key)) / np.log1p(-_LEAVING)
    )
    held = _run(people, given, months, joins, _triggers(bank, people, months))

    is_listed = (steps >= joins[:, None]) & (steps < leaves[:, None])
    who, step = np.nonzero(is_listed & (hash_random.uniform("gap", key[:, None], steps) >= _GAPS))
    tenure = np.where(joins < 0, given["tenure_months"].to_numpy(), -joins)
    no_income = hash_random.uniform("no income", key) < _NO_INCOME
    return pa.table(
        {
            "customer_id": given["customer_id"].take(who),
            "month": months[step].astype("datetime64[D]"),
            "age": given["age"].to_numpy()[who] + step // 12,
            "seniority": tenure[who] + step,
            "income": pa.array(given["income"].to_numpy()[who], mask=no_income[who]),
            "segment": given["segment"].take(who),
            **{p.name: held[who, step, at].astype(np.int8) for at, p in enumerate(PRODUCTS)},
        }
    )


def _triggers(bank: Bank, people: Customers, months: np.ndarray) -> np.ndarray:
    """(customers, months, products): whether the month before had a purchase that leads to it."""
    first, stop = np.array([bank.start, bank.end], "datetime64[D]").astype(int)
    rows = purchases(bank, people, first, stop)
    rows = rows.where(rows.sign > 0)
    step = (rows.day.astype("datetime64[D]").astype("datetime64[M]") - months[0]).astype(int) + 1
    found = np.zeros((len(people.key), len(months) + 2, len(PRODUCTS)), bool)
    for at, product in enumerate(PRODUCTS):
        leads = np.isin(categories().mcc, product.spending)[rows.category]
        found[rows.who[leads], step[leads], at] = True
    return found


def _run(
    people: Customers, given: pa.Table, months: np.ndarray, joins: np.ndarray, spent: np.ndarray
) -> np.ndarray:
    """(customers, months, products) Boolean, after some years that are not shown."""
    key, columns = people.key[:, None], np.arange(len(PRODUCTS))
    chains = np.log([[to.by.get(held.name, 1) for to in PRODUCTS] for held in PRODUCTS])
    of_event = np.array([[event in p.events for p in PRODUCTS] for event in _LIFE_EVENTS])
    comeback, drop = np.array([(p.comeback, p.drop) for p in PRODUCTS]).T
    usual = _usual_chances(people, given)
    restless = np.exp(0.5 * hash_random.normal("restless", key))
    now, ever = np.zeros((2, *usual.shape), bool)
    since_event = np.full((len(key), len(_LIFE_EVENTS)), _EVENT_MONTHS)
    shown = []
    for step in range(-_EARLIER_MONTHS, len(months)):
        month = months[0].astype(int) + step
        luck = hash_random.uniform("life event", key, month, np.arange(len(_LIFE_EVENTS)))
        since_event = np.where(luck < list(_LIFE_EVENTS.values()), 0, since_event + 1)
        chance = usual * np.exp(now @ chains) * np.where(ever, comeback, 1)
        chance *= np.where((since_event < _EVENT_MONTHS) @ of_event, _EVENT_LIFT, 1)
        chance *= [_SEASON_LIFT if month % 12 + 1 in p.season else 1 for p in PRODUCTS]
        chance *= np.where(spent[:, max(step, 0)], _SPENDING_LIFT, 1)
        chance[joins == step, 0] = 2
        draw = hash_random.uniform("product", key, month, columns)
        now = np.where(now, draw >= drop * restless, draw < -np.expm1(-chance))
        now &= (step >= joins)[:, None]
        ever |= now
        shown.append(now)
    return np.stack(shown[_EARLIER_MONTHS:], axis=1)


def _usual_chances(people: Customers, given: pa.Table) -> np.ndarray:
    """(customers, products): the monthly chance of acquiring each, from who the customer is."""
    age, income = (given[name].to_numpy()[:, None] for name in ("age", "income"))
    key, best_age = people.key[:, None], np.array([p.age or np.nan for p in PRODUCTS])
    by_segment = np.array([[p.by.get(kind.name, 1) for p in PRODUCTS] for kind in CUSTOMER_TYPES])
    by_age = np.nan_to_num(0.1 + 1.4 * np.exp(-(((age - best_age) / 15) ** 2) / 2), nan=1)
    hidden = 0.5 * hash_random.normal("appetite", key)
    hidden = hidden + 0.6 * hash_random.normal("liking", key, np.arange(len(PRODUCTS)))
    acquire, wealth = np.array([(p.acquire, p.wealth) for p in PRODUCTS]).T
    return acquire * by_segment[people.kind] * by_age * (income / 45_000) ** wealth * np.exp(hidden)
