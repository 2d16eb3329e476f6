"""What a market starts from: customers, and what they buy when no message is sent."""

from collections.abc import Sequence
from datetime import date
from typing import NamedTuple, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from themecast.errors import ThemecastError, did_you_mean
from themecast.ingest.themes import builtin_map
from themecast.simulation.bank import Bank
from themecast.simulation.catalogue import categories, merchant_names
from themecast.simulation.export import transactions
from themecast.simulation.population import customers


class SimulatedTables(NamedTuple):
    people: pa.Table
    """`customer_id` and the attributes."""
    export: pa.Table
    """Rows of `export.SCHEMA`."""
    theme: np.ndarray
    """Each row's position among the themes, or -1."""
    caused: pa.Table
    """By theme: the `amount`, `category` and `merchant` of a purchase that a message causes."""


class RecordedBank(Protocol):
    """A bank whose rows are given, not invented. Messages begin on `end`."""

    @property
    def start(self) -> date: ...

    @property
    def end(self) -> date: ...

    @property
    def seed(self) -> int: ...

    def records(self, themes: Sequence[str], stop: date) -> SimulatedTables: ...


def records_of(bank: Bank | RecordedBank, themes: Sequence[str], stop: date) -> SimulatedTables:
    """The bank's rows before the day `stop`."""
    if not isinstance(bank, Bank):
        return bank.records(themes, stop)
    codes, per_category = pa.array(categories().mcc), bank.merchants_per_category
    labels = [builtin_map().label(code).theme for code in categories().mcc]
    for theme in (theme for theme in themes if theme not in labels):
        raise ThemecastError(
            f"The simulated customers never spend on {theme!r}.{did_you_mean(theme, labels)}"
        )
    export, category = transactions(bank, end=stop), np.array([labels.index(t) for t in themes])
    theme_of = np.array([themes.index(name) if name in themes else -1 for name in labels])
    caused = {
        "amount": categories().amount[category],
        "category": codes.take(category),
        "merchant": merchant_names(per_category).take(category * per_category),
    }
    row_themes = theme_of[pc.index_in(export["category"], codes).to_numpy()]
    return SimulatedTables(customers(bank), export, row_themes, pa.table(caused))
