"""A simulated bank's customers as they get messages, day by day after the bank's end.

Every draw is keyed by customer, theme and day, so two policies meet the same luck.
"""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy
from datetime import date, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from themecast import keyed
from themecast.errors import ThemecastError, did_you_mean
from themecast.features.events import DAY, day_number
from themecast.ingest.themes import builtin_map
from themecast.simulation.bank import Bank
from themecast.simulation.catalogue import categories, merchant_names
from themecast.simulation.export import SCHEMA, transactions
from themecast.simulation.population import customers
from themecast.simulation.responses import USUAL, Responses

PURCHASE = np.dtype([("who", int), ("theme", int), ("time", int), ("known", int), ("row", int)])
"""Times are seconds since 1970, in UTC. `row` is its row in the export, or -1 if it was caused."""
_HALF_LIFE, _PRIOR_DAYS = 60, 20


class Market:
    """Customers are numbered as in `people`, and themes as in `themes`."""

    purchases: np.ndarray
    """`PURCHASE` records in the themes, past and to come."""

    def __init__(
        self, bank: Bank, themes: Sequence[str], days: int, responses: Responses = USUAL
    ) -> None:
        self.bank, self.themes, self.responses = bank, list(themes), responses
        self.people = customers(bank)
        self._export = transactions(bank, end=bank.end + timedelta(days + responses.window_days))
        self._ids = self.people["customer_id"].combine_chunks()
        segments = self.people["segment"].to_pylist()
        self._openness = np.array([responses.segments[segment] for segment in segments])
        labels = [builtin_map().label(code).theme for code in categories().mcc]
        for theme in (theme for theme in themes if theme not in labels):
            raise ThemecastError(
                f"The simulated customers never spend on {theme!r}.{did_you_mean(theme, labels)}"
            )
        self._category = np.array([labels.index(theme) for theme in themes])
        theme_of = np.array([themes.index(name) if name in themes else -1 for name in labels])
        category = pc.index_in(self._export["category"], pa.array(categories().mcc)).to_numpy()
        rows = np.flatnonzero((theme_of[category] >= 0) & (self._export["amount"].to_numpy() > 0))
        bought = self._export.take(rows)
        self._organic = _purchases(
            pc.index_in(bought["customer_id"], self._ids).to_numpy(),
            theme_of[category[rows]],
            _seconds(bought["timestamp"]),
            _seconds(bought["known_at"]),
            rows,
        )
        self._forget_messages()
        self._familiar = self.bought(bank.start, bank.end)

    def afresh(self) -> Market:
        """The same customers, before any message."""
        market = copy(self)
        market._forget_messages()
        return market

    def send(self, day: date, messages: pa.Table) -> np.ndarray:
        """Deliver a day's rows of `messages`; days must come in order.

        Returns what each adds to the chance of buying in its theme within the window that starts
        with the day, given what the customer was going to buy. It is 0 without a theme.
        """
        responses, start = self.responses, day_number(day) * DAY
        end, sent_at = start + responses.window_days * DAY, _seconds(messages["send_at"])
        who = pc.index_in(messages["customer_id"], self._ids).to_numpy()
        theme = pc.index_in(messages["theme"], pa.array(self.themes)).fill_null(-1).to_numpy()
        self._sent[day] = who
        recent = [sent for on, sent in self._sent.items() if (day - on).days <= 7]
        others = np.bincount(np.concatenate(recent), None, len(self._ids))[who] - 1
        reach, delay = responses.by_channel(messages["channel"].to_pylist())
        positions = messages["position"].fill_null(1).to_numpy()
        openness = self._openness[who] * (theme >= 0)
        persuasion = (
            responses.lift
            * np.maximum(openness, 0)
            * np.where(self._familiar[who, theme], 1, responses.strangers)
            * reach
            * responses.by_hour((sent_at - start) / 3_600, (day - self.bank.end).days)
            * responses.by_slot(messages["placement"].to_pylist(), positions)
            * responses.fatigue**others
        )
        aversion = np.maximum(-openness, 0)
        first = self._first_purchases(start, end)[who, theme]
        effects = np.where(first < end, -aversion * (first >= sent_at), persuasion)

        keys = keyed.bits(self.bank.seed, start, who, keyed.text_keys(self.themes)[theme])
        luck, in_time = keyed.uniform("response", keys), -np.expm1((sent_at - end) / DAY / delay)
        wait = -delay * DAY * np.log1p(-in_time * keyed.uniform("wait", keys))
        acts_at = sent_at + wait.astype(int)
        self._put_off(who, theme, np.where(luck < aversion, sent_at, end), end)
        caused = _purchases(who, theme, acts_at, acts_at, np.full(len(who), -1))[luck < persuasion]
        self.purchases = np.concatenate([self.purchases, caused])
        clicks = (luck < persuasion) | (keyed.uniform("click", keys) < responses.idle_clicks)
        self._report(messages, "delivery", sent_at, keys, np.ones(len(who), bool))
        self._report(messages, "click", acts_at, keys, clicks)
        return effects

    def bought(self, first: date, stop: date, known_before: date = date.max) -> np.ndarray:
        """(customers, themes) Boolean, for the days [first, stop)."""
        start, end, known = (day_number(day) * DAY for day in (first, stop, known_before))
        return self._first_purchases(start, end, known) < end

    def scores(self, day: date) -> np.ndarray:
        """(customers, themes): the chance of buying within the window, by decayed frequency."""
        now = day_number(day) * DAY
        past = self.purchases[self.purchases["known"] < now]
        shape = len(self._ids), len(self.themes)
        weights = 0.5 ** ((now - past["time"]) / DAY / _HALF_LIFE)
        counts = np.bincount(past["who"] * shape[1] + past["theme"], weights, np.prod(shape))
        days = (0.5 ** (np.arange((day - self.bank.start).days) / _HALF_LIFE)).sum()
        rates = counts.reshape(shape) / days
        rates = (rates * days + rates.mean(axis=0) * _PRIOR_DAYS) / (days + _PRIOR_DAYS)
        return -np.expm1(-self.responses.window_days * rates).astype(np.float32)

    def transactions(self, first: date, stop: date) -> pa.Table:
        """The card export for the days [first, stop), as the messages have changed it."""
        kept, rows = np.ones(len(self._export), bool), self.purchases["row"]
        kept[self._organic["row"]] = False
        kept[rows[rows >= 0]] = True
        caused = self.purchases[rows < 0]
        category = self._category[caused["theme"]]
        per_category = self.bank.merchants_per_category
        columns = [
            [f"m{who}-{theme}-{time}" for who, theme, time, *_ in caused.tolist()],
            self._ids.take(caused["who"]),
            caused["time"] * 1_000_000,
            caused["known"] * 1_000_000,
            categories().amount[category],
            pa.array(categories().mcc).take(category),
            merchant_names(per_category).take(category * per_category),
        ]
        both = pa.concat_tables([self._export.filter(kept), pa.table(columns, schema=SCHEMA)])
        return _during(both, "timestamp", first, stop)

    def reports(self, first: date, stop: date) -> pa.Table:
        """The deliveries and clicks that the sender reports on the days [first, stop)."""
        return _during(pa.concat_tables(self._reports), "known_at", first, stop)

    def _forget_messages(self) -> None:
        self.purchases = self._organic
        self._sent: dict[date, np.ndarray] = {}
        self._reports: list[pa.Table] = []

    def _first_purchases(self, start: int, end: int, known: int = 2**62) -> np.ndarray:
        """(customers, themes): the first time in [start, end), or else `end`."""
        time = self.purchases["time"]
        rows = self.purchases[(time >= start) & (time < end) & (self.purchases["known"] < known)]
        first = np.full((len(self._ids), len(self.themes)), end)
        np.minimum.at(first, (rows["who"], rows["theme"]), rows["time"])
        return first

    def _put_off(self, who: np.ndarray, theme: np.ndarray, since: np.ndarray, end: int) -> None:
        starts, rows = np.full((len(self._ids), len(self.themes)), end), self.purchases
        np.minimum.at(starts, (who, theme), since)
        dropped = (rows["time"] >= starts[rows["who"], rows["theme"]]) & (rows["time"] < end)
        self.purchases = rows[~dropped]

    def _report(
        self, messages: pa.Table, kind: str, at: np.ndarray, keys: np.ndarray, happens: np.ndarray
    ) -> None:
        """One in ten is reported again a day later."""
        again = happens & (keyed.uniform("again", kind, keys) < 0.1)
        instant = SCHEMA.field("timestamp").type
        for rows, late in ((happens, 0), (again, DAY)):
            columns = {
                "customer_id": messages["customer_id"],
                "campaign": messages["campaign"],
                "kind": pa.repeat(kind, len(at)),
                "timestamp": pa.array(at * 1_000_000, instant),
                "known_at": pa.array((at + late) * 1_000_000, instant),
            }
            self._reports.append(pa.table(columns).filter(rows))


def _purchases(*columns: np.ndarray) -> np.ndarray:
    return np.asarray(np.rec.fromarrays(list(columns), dtype=PURCHASE))


def _seconds(instants: pa.ChunkedArray) -> np.ndarray:
    return instants.cast(pa.int64()).to_numpy() // 1_000_000


def _during(rows: pa.Table, column: str, first: date, stop: date) -> pa.Table:
    days = _seconds(rows[column]) // DAY
    return rows.filter((days >= day_number(first)) & (days < day_number(stop)))
