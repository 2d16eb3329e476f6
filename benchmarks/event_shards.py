"""Purchases as training shards and held-out weeks, with no Spark, for comparing models."""

import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from themecast.evaluation.metric_sums import MetricSums
from themecast.features.definitions import Retention
from themecast.features.events import DAY, MILLS
from themecast.features.point_in_time import NEVER, PointInTimeEvents
from themecast.ingest.merchants import clean_merchants
from themecast.models.base import ThemeModel
from themecast.models.files import to_files
from themecast.models.updating.update import ModelUpdate
from themecast.simulation import Bank, transactions
from themecast.training.replay import compare
from themecast.training.shards import Shards
from themecast.training.splits import WEEK, Split, fitting_split
from themecast.training.updates import updates_at

_RESERVED_WEEKS = 8
_MONDAY = 4


def simulated(bank: Bank) -> pd.DataFrame:
    """A row per purchase: customer_id, timestamp, known_at, amount, theme and merchant."""
    rows = transactions(bank).to_pandas().rename(columns={"category": "theme"})
    return rows[rows.amount > 0]


def real(path: Path) -> pd.DataFrame:
    """The same from a Parquet file of customer_id, date, amount, theme and maybe merchant.

    Its last eight whole weeks are left out: they are for `themecast backtest` alone.
    """
    rows = pd.read_parquet(path)
    rows["timestamp"] = rows["known_at"] = pd.to_datetime(rows["date"])
    days = _seconds(rows.timestamp) // DAY
    return rows[days < _last_monday(days.max() + 1) - _RESERVED_WEEKS * WEEK]


def event_rows(purchases: pd.DataFrame) -> tuple[pa.Table, tuple[str, ...]]:
    """The rows of `PointInTimeEvents.from_arrow`, and the theme names by id."""
    themes, names = purchases.theme.factorize()
    merchants = np.zeros(len(purchases), np.int32)
    if "merchant" in purchases:
        codes, raw = purchases.merchant.fillna("").factorize()
        cleaned = clean_merchants(pa.array(raw)).fill_null("").to_pylist()
        hashes = np.array([zlib.crc32(name.encode()) for name in cleaned], np.uint32)
        merchants = hashes.view(np.int32)[codes]
    columns = {
        "customer_id": purchases.customer_id.astype(str).to_numpy(),
        "time": _seconds(purchases.timestamp),
        "theme": themes + 1,
        "merchant": merchants,
        "mills": (purchases.amount.to_numpy(float) * MILLS).round().astype(np.int64),
        "known": _seconds(purchases.known_at) // DAY + 1,
        "until": np.full(len(purchases), NEVER),
    }
    return pa.table(columns), ("", *names)


@dataclass(frozen=True)
class Trial:
    """What to fit on, and the Mondays after it at which to judge."""

    shards: Shards
    split: Split
    timeline: PointInTimeEvents
    cutoffs: range

    @classmethod
    def of(cls, purchases: pd.DataFrame, folder: Path, weeks: int) -> "Trial":
        rows, names = event_rows(purchases)
        pq.write_table(rows, path := folder / "shard.parquet")
        timeline = PointInTimeEvents.from_arrow(rows, names, Retention())
        stop = _last_monday(int(timeline.days.max()) + 1)
        end = stop - weeks * WEEK
        split = fitting_split(int(timeline.days.min()), end, 4 * WEEK, WEEK)
        shards = Shards((str(path),), names, timeline.retention, end)
        return cls(shards, split, timeline, range(end, stop, WEEK))

    def updates(self, model: ThemeModel) -> dict[int, ModelUpdate]:
        return updates_at(lambda work: work(self.timeline, 0), to_files(model), self.cutoffs)

    def judge(self, model: ThemeModel, *, updated: bool = False) -> MetricSums:
        updates = [self.updates(model)] if updated else []
        return compare(self.timeline, [model], self.cutoffs, updates)[0]


def _seconds(times: pd.Series) -> np.ndarray:
    return times.dt.tz_localize(None).to_numpy("datetime64[s]").astype(np.int64)


def _last_monday(day: int) -> int:
    return day - (day - _MONDAY) % WEEK
