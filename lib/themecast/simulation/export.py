"""A simulated bank's card export: purchases with their amounts, merchants and posting times."""

from collections.abc import Iterator
from datetime import date

import numpy as np
import pyarrow as pa

from themecast import hash_random
from themecast.simulation.bank import Bank
from themecast.simulation.catalogue import categories, merchant_names
from themecast.simulation.population import Customers, below
from themecast.simulation.spending import Purchases, purchases

_DAY = 86_400
_LOYALTY = 0.7
_BLOCK_CELLS = 250_000  # customer-days, or rows, simulated at once

SCHEMA = pa.schema(
    {
        "transaction_id": pa.string(),
        "customer_id": pa.string(),
        "timestamp": pa.timestamp("us", "UTC"),
        "known_at": pa.timestamp("us", "UTC"),
        "amount": pa.float64(),
        "category": pa.string(),
        "merchant": pa.string(),
    }
)


def transactions(
    bank: Bank, numbers: range | None = None, start: date | None = None, end: date | None = None
) -> pa.Table:
    """One row per purchase or refund (negative), by customer and time; `category` is the MCC.

    Args:
        numbers: Which customers, counted from 0; all by default.
        start, end: The days [start, end) on which the rows happened; the bank's by default.
            Days after the bank's end continue the same story.
    """
    numbers = range(bank.customers) if numbers is None else numbers
    return pa.Table.from_batches(batches(bank, numbers, start, end), SCHEMA)


def batches(
    bank: Bank, numbers: range, start: date | None, end: date | None
) -> Iterator[pa.RecordBatch]:
    """The rows of `transactions`, a few customers at a time."""
    first, stop = np.array([start or bank.start, end or bank.end], "datetime64[D]").astype(int)
    cells = max(stop - first, len(categories().mcc)) * max(1, bank.daily_rate)
    size = max(1, int(_BLOCK_CELLS / cells))
    for offset in range(0, len(numbers), size):
        people = Customers.of(bank, numbers[offset : offset + size])
        rows = purchases(bank, people, first, stop)
        time = rows.day * _DAY + rows.second
        order = np.argsort((rows.who << 34) + (time - first * _DAY), kind="stable")
        yield _export(bank, people, rows.where(order), time[order])


def _export(bank: Bank, people: Customers, rows: Purchases, time: np.ndarray) -> pa.RecordBatch:
    late = hash_random.uniform("late", rows.key) < bank.late_share
    posted = time + late * (1 + below(3, "delay", rows.key)) * _DAY
    price = categories().amount[rows.category] * np.exp(
        0.5 * hash_random.normal("price", rows.price_key)
    )
    merchant = _merchants(bank.merchants_per_category, people, rows)
    columns = [
        pa.array(np.frombuffer(rows.key.tobytes().hex().encode(), "S16")).cast(pa.string()),
        people.ids().take(rows.who),
        time * 1_000_000,
        posted * 1_000_000,
        rows.sign * price.round(2),
        pa.array(categories().mcc).take(rows.category),
        merchant_names(bank.merchants_per_category).take(merchant),
    ]
    return pa.record_batch(columns, schema=SCHEMA)


def _merchants(per_category: int, people: Customers, rows: Purchases) -> np.ndarray:
    """Mostly the customer's favourite in the category. Each type has its own popular merchants."""
    favourite = hash_random.bits("favourite", people.key[rows.who], rows.category)
    key = np.where(
        hash_random.uniform("loyal", rows.price_key) < _LOYALTY, favourite, rows.price_key
    )
    rank = ((per_category + 1) ** hash_random.uniform("merchant", key)).astype(int) - 1
    return rows.category * per_category + (rank + 2 * people.kind[rows.who]) % per_category
