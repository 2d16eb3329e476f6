"""A bank whose customers and purchases are real. Only their response to messages is invented."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from themecast import hash_random
from themecast.errors import ThemecastError
from themecast.simulation.export import SCHEMA
from themecast.simulation.records import SimulatedTables

_COLUMNS = pa.schema(
    {"customer_id": "string", "date": pa.timestamp("us"), "amount": "float64", "theme": "string"}
)
_HISTORY_DAYS, _FUTURE_DAYS, _MOST_SHIFT = 180, 67, 90
_CATCH_ALL = "OTHER"


@dataclass(frozen=True)
class RealBank:
    """Some customers of a file, from `start`. Messages begin on `end`, and the file on `last`."""

    customers: int
    start: date
    end: date
    last: date
    seed: int
    rows: pd.DataFrame = field(repr=False, compare=False)

    @classmethod
    def read(cls, path: Path, customers: int, seed: int) -> RealBank:
        """The seed picks the first day of messages, and the customers if there are too many."""
        rows = _purchases(path)
        first, last = rows["date"].min().date(), rows["date"].max().date()
        spare = (last - first).days + 1 - _HISTORY_DAYS - _FUTURE_DAYS
        if spare < 0:
            raise ThemecastError(
                f"{path} runs from {first} to {last}. Give histories of at least "
                f"{_HISTORY_DAYS + _FUTURE_DAYS} days."
            )
        shift = int(hash_random.uniform("first day", seed)[0] * min(spare, _MOST_SHIFT))
        end = last - timedelta(_FUTURE_DAYS - 1 + shift)
        start = end - timedelta(_HISTORY_DAYS)
        rows = rows[rows["date"] >= pd.Timestamp(start)]
        ids = np.sort(rows.loc[rows["date"] < pd.Timestamp(end), "customer_id"].unique())
        if not len(ids):
            raise ThemecastError(
                f"{path} has no purchase from {start} to {end}. Give a whole feed."
            )
        ids = ids[np.argsort(hash_random.bits("sample", seed, np.arange(len(ids))))[:customers]]
        return cls(len(ids), start, end, last, seed, rows[rows["customer_id"].isin(ids)])

    @property
    def popular_themes(self) -> list[str]:
        """By their buyers before `end`, most first."""
        buyers = self._past.groupby("theme")["customer_id"].nunique()
        ranked = buyers.drop(_CATCH_ALL, errors="ignore").sort_values(
            ascending=False, kind="stable"
        )
        return list(ranked.index)

    def records(self, themes: Sequence[str], stop: date) -> SimulatedTables:
        if (beyond := (stop - self.last).days - 1) > 0:
            raise ThemecastError(
                f"The histories end on {self.last}, too early to follow the last messages. "
                f"Lower --days by {beyond}."
            )
        rows, past = self.rows[self.rows["date"] < pd.Timestamp(stop)], self._past
        # As in `learn`, a purchase with a date and no time counts as the end of its day.
        is_untimed = rows["date"] == rows["date"].dt.normalize()
        time = rows["date"] + is_untimed * pd.Timedelta(seconds=86_399)
        theme = rows["theme"]
        columns = [rows.index.astype(str), rows["customer_id"], time, time, rows["amount"], theme]
        export = pa.table([*map(pa.array, columns), pa.array(theme)], SCHEMA.names).cast(SCHEMA)

        by_customer = past.groupby("customer_id")
        people = pd.DataFrame(
            {
                "usual_amount": by_customer["amount"].median().round(2),
                "purchases_a_month": (by_customer.size() * 30 / _HISTORY_DAYS).round(2),
                "themes_bought": by_customer["theme"].nunique(),
            }
        )
        amounts = past.groupby("theme")["amount"].median()[list(themes)].round(2).to_numpy()
        return SimulatedTables(
            pa.Table.from_pandas(people.reset_index()).replace_schema_metadata(),
            export,
            pd.Index(themes).get_indexer(pd.Index(theme)),
            pa.table({"amount": amounts, "category": themes, "merchant": themes}),
        )

    @property
    def _past(self) -> pd.DataFrame:
        return self.rows[self.rows["date"] < pd.Timestamp(self.end)]


def _purchases(path: Path) -> pd.DataFrame:
    try:
        table = pq.read_table(path).select(_COLUMNS.names).cast(_COLUMNS)
    except (OSError, KeyError, pa.ArrowException) as error:
        raise ThemecastError(
            f"Cannot read the histories in {path}: {error}. Give a Parquet file with "
            "customer_id, date, amount and theme."
        ) from None
    rows = table.to_pandas()
    unfit = int((rows.isna().any(axis=1) | (rows["amount"] <= 0)).sum())
    if unfit or rows.empty:
        raise ThemecastError(
            f"{path}: {unfit:,} of its {len(rows):,} rows have an empty cell or an amount that is "
            "not above 0. Give a file of purchases alone."
        )
    return rows
