"""Random purchases whose histories have chosen lengths. It needs only NumPy and PyArrow."""

import numpy as np
import pyarrow as pa

END = 20_150
"""The day, counted from 1970, on which the histories end."""
THEMES = tuple(f"theme {number}" for number in range(89))


def lengths_like(shape: str, customers: int, seed: int = 0) -> np.ndarray:
    """`full`: 100 each. `mixed`: Oklahoma's quartiles of 11, 32 and 85, with a fifth full."""
    if shape == "full":
        return np.full(customers, 100)
    place = np.random.default_rng(seed).random(customers)
    return np.interp(place, [0, 0.25, 0.5, 0.75, 0.8], [1, 11, 32, 85, 100]).round().astype(int)


def purchases(first: int, lengths: np.ndarray, days: range, seed: int = 0) -> dict[str, np.ndarray]:
    """Columns for customers numbered from `first`. Each has favourite themes, as in Oklahoma."""
    random = np.random.default_rng([seed, first, days.start])
    customer = np.repeat(first + np.arange(len(lengths)), lengths)
    theme = (random.zipf(1.7, len(customer)) + customer % 23 * 3) % len(THEMES)
    return {
        "customer": customer,
        "time": random.integers(days.start * 86_400, days.stop * 86_400, len(customer)),
        "theme": theme + 1,
        "merchant": theme * 50 + (random.zipf(2.0, len(customer)) + customer) % 50 + 1,
        "mills": (random.lognormal(3.5, 1.2, len(customer)) * 100 + 1).astype(int) * 10,
    }


def customer_ids(numbers: np.ndarray) -> pa.Array:
    return pa.array(numbers + 10_000_000).cast(pa.string())


def as_export(rows: dict[str, np.ndarray]) -> pa.Table:
    """As a bank would export them."""
    return pa.table(
        {
            "customer_id": customer_ids(rows["customer"]),
            "timestamp": pa.array(rows["time"] * 10**6, pa.timestamp("us", "UTC")),
            "amount": rows["mills"] / 1000,
            "category": pa.array(THEMES).take(rows["theme"] - 1),
            "merchant": pa.array(shop_names()).take(rows["merchant"]),
        }
    )


def shop_names() -> list[str]:
    letters = str.maketrans("0123456789", "abcdefghij")
    return [f"shop {number}".translate(letters) for number in range(len(THEMES) * 50 + 1)]
