"""Small panels, written out or simulated."""

from datetime import date
from functools import cache

import pyarrow as pa

from holdings import Trial, simulated
from themecast.models.products.panel import HoldingsPanel, Span, month_number

FIRST = month_number(date(2015, 1, 1))


def panel(histories, products="abc", complete=None, absent_holds_nothing=False):
    """From each customer's months, such as ["a", None, "ab", ""]; None is no row."""
    rows = [
        {"customer_id": customer, "month": FIRST + step, "products": list(held)}
        for customer, months in histories.items()
        for step, held in enumerate(months)
        if held is not None
    ]
    steps = max(map(len, histories.values()))
    months = tuple(FIRST + step for step in complete or range(steps))
    span = Span(FIRST, FIRST + steps, tuple(products), months, absent_holds_nothing)
    return HoldingsPanel.from_arrow(pa.Table.from_pylist(rows), span)


@cache
def bank_rows():
    return simulated(300)


def trial(folder, rows=None):
    return Trial.of(bank_rows() if rows is None else rows, folder / "rows.parquet", 2, 3)
