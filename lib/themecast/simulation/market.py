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

from themecast import hash_random
from themecast.features.events import DAY, day_number
from themecast.simulation.bank import Bank
from themecast.simulation.behaviour import Behaviour, Categorical, SimulatedSends
from themecast.simulation.export import SCHEMA
from themecast.simulation.records import RecordedBank, records_of
from themecast.simulation.responses import USUAL

PURCHASE = np.dtype([("who", int), ("theme", int), ("time", int), ("known", int), ("row", int)])
"""Times are seconds since 1970, in UTC. `row` is its row in the export, or -1 if it was caused."""
_HALF_LIFE, _PRIOR_DAYS = 60, 20


class Market:
    """Customers are numbered as in `people`, and themes as in `themes`.

    Attributes:
        numbers, labels: The customers' numeric attributes, and their others.
        familiar: (customers, themes) Boolean: who had bought there before the first message.
    """

    _open: np.ndarray
    """The purchases that were not known when messages began, as the messages have changed them."""

    def __init__(
        self,
        bank: Bank | RecordedBank,
        themes: Sequence[str],
        days: int,
        responses: Behaviour = USUAL,
    ) -> None:
        self.bank, self.themes, self.responses = bank, list(themes), responses
        stop = bank.end + timedelta(days + responses.window_days)
        self.people, self._export, theme, self._caused = records_of(bank, self.themes, stop)
        self._ids = self.people["customer_id"].combine_chunks()
        self._shape = len(self._ids), len(self.themes)
        traits = {name: self.people[name] for name in self.people.column_names[1:]}
        self.labels = {
            n: Categorical.of(c) for n, c in traits.items() if pa.types.is_string(c.type)
        }
        self.numbers = {n: c.to_numpy() for n, c in traits.items() if n not in self.labels}

        rows = np.flatnonzero((theme >= 0) & (self._export["amount"].to_numpy() > 0))
        bought = self._export.select(["customer_id", "timestamp", "known_at"]).take(rows)
        organic = _purchases(
            pc.index_in(bought["customer_id"], self._ids).to_numpy(),
            theme[rows],
            _seconds(bought["timestamp"]),
            _seconds(bought["known_at"]),
            rows,
        )
        # Most purchases were known before the first message. A day's work leaves them alone.
        self._opening = day_number(bank.end) * DAY
        is_settled = organic["known"] < self._opening
        self._settled, self._organic = organic[is_settled], organic[~is_settled]
        self._settled_counts = self._decayed(self._settled, self._opening)
        self._forget_messages()
        self.familiar = self.bought(bank.start, bank.end)

    @property
    def purchases(self) -> np.ndarray:
        """`PURCHASE` records in the themes, past and to come."""
        return np.concatenate([self._settled, self._open])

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
        who, theme = self._receivers(messages)
        self._sent[day] = who
        sends = SimulatedSends(
            day,
            who,
            theme,
            offer=Categorical.of(
                messages["offer" if "offer" in messages.column_names else "campaign"]
            ),
            channel=Categorical.of(messages["channel"]),
            hour=(sent_at - start) / 3_600,
            placement=Categorical.of(messages["placement"]),
            position=messages["position"].fill_null(1).to_numpy(),
            others=self.messages_lately(day)[who] - 1,
        )
        persuasion, aversion, delay = responses.react(self, sends)
        persuasion, aversion = persuasion * (theme >= 0), aversion * (theme >= 0)
        first = self._first_purchases(start, end)[who, theme]
        effects = np.where(first < end, -aversion * (first >= sent_at), persuasion)

        keys = hash_random.bits(
            self.bank.seed, start, who, hash_random.text_keys(self.themes)[theme]
        )
        luck, in_time = (
            hash_random.uniform("response", keys),
            -np.expm1((sent_at - end) / DAY / delay),
        )
        wait = -delay * DAY * np.log1p(-in_time * hash_random.uniform("wait", keys))
        acts_at = sent_at + wait.astype(int)
        # One draw decides both, so that nobody is both put off and persuaded.
        is_put_off, is_persuaded = (
            luck < aversion,
            (luck >= aversion) & (luck < aversion + persuasion),
        )
        self._put_off(who[is_put_off], theme[is_put_off], sent_at[is_put_off], end)
        caused = _purchases(who, theme, acts_at, acts_at, np.full(len(who), -1))[is_persuaded]
        self._open = np.concatenate([self._open, caused])
        clicks = is_persuaded | (hash_random.uniform("click", keys) < responses.idle_clicks)
        self._report(messages, "delivery", sent_at, keys, np.ones(len(who), bool))
        self._report(messages, "click", acts_at, keys, clicks)
        return effects

    def converted(self, messages: pa.Table) -> np.ndarray:
        """Which of a day's sent messages a purchase follows within the window, caused or not."""
        (who, theme), sent_at = self._receivers(messages), _seconds(messages["send_at"])
        since, rows = np.full(self._shape, 2**62), self._open
        since[who, theme] = np.where(theme >= 0, sent_at, 2**62)
        wait = rows["time"] - since[rows["who"], rows["theme"]]
        follows = (wait >= 0) & (wait < self.responses.window_days * DAY)
        return (self._count(rows[follows])[who, theme] > 0) & (theme >= 0)

    def messages_lately(self, day: date) -> np.ndarray:
        """(customers,): the messages sent so far on this day and the seven before."""
        recent = [sent for on, sent in self._sent.items() if (day - on).days <= 7]
        return np.bincount(np.concatenate([np.zeros(0, int), *recent]), None, len(self._ids))

    def counts(self, first: date, stop: date) -> np.ndarray:
        """(customers, themes): the purchases on the days [first, stop)."""
        return self._count(self._between(day_number(first) * DAY, day_number(stop) * DAY))

    def bought(self, first: date, stop: date, known_before: date = date.max) -> np.ndarray:
        """(customers, themes) Boolean, for the days [first, stop)."""
        start, end, known = (day_number(day) * DAY for day in (first, stop, known_before))
        return self._first_purchases(start, end, known) < end

    def scores(self, day: date) -> np.ndarray:
        """(customers, themes): the chance of buying within the window, by decayed frequency.

        The day is the bank's end or a later one.
        """
        now = day_number(day) * DAY
        counts = self._settled_counts * 0.5 ** ((now - self._opening) / DAY / _HALF_LIFE)
        counts += self._decayed(self._open[self._open["known"] < now], now)
        days = (0.5 ** (np.arange((day - self.bank.start).days) / _HALF_LIFE)).sum()
        rates = counts / days
        rates = (rates * days + rates.mean(axis=0) * _PRIOR_DAYS) / (days + _PRIOR_DAYS)
        return -np.expm1(-self.responses.window_days * rates).astype(np.float32)

    def transactions(self, first: date, stop: date) -> pa.Table:
        """The card export for the days [first, stop), as the messages have changed it."""
        kept, rows = np.ones(len(self._export), bool), self._open["row"]
        kept[self._organic["row"]] = False
        kept[rows[rows >= 0]] = True
        caused = self._open[rows < 0]
        columns = [
            [f"m{who}-{theme}-{time}" for who, theme, time, *_ in caused.tolist()],
            self._ids.take(caused["who"]),
            caused["time"] * 1_000_000,
            caused["known"] * 1_000_000,
            *self._caused.take(caused["theme"]).columns,
        ]
        both = pa.concat_tables([self._export.filter(kept), pa.table(columns, schema=SCHEMA)])
        return _during(both, "timestamp", first, stop)

    def reports(self, first: date, stop: date) -> pa.Table:
        """The deliveries and clicks that the sender reports on the days [first, stop)."""
        return _during(pa.concat_tables(self._reports), "known_at", first, stop)

    def _forget_messages(self) -> None:
        self._open = self._organic
        self._sent: dict[date, np.ndarray] = {}
        self._reports: list[pa.Table] = []

    def _receivers(self, messages: pa.Table) -> tuple[np.ndarray, np.ndarray]:
        """Each message's customer and theme; -1 for no theme."""
        who = pc.index_in(messages["customer_id"], self._ids).to_numpy()
        return who, pc.index_in(messages["theme"], pa.array(self.themes)).fill_null(-1).to_numpy()

    def _between(self, start: int, end: int) -> np.ndarray:
        parts = [self._settled, self._open] if start < self._opening else [self._open]
        return np.concatenate([p[(p["time"] >= start) & (p["time"] < end)] for p in parts])

    def _count(self, rows: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        cells = rows["who"] * len(self.themes) + rows["theme"]
        return np.bincount(cells, weights, np.prod(self._shape)).reshape(self._shape)

    def _decayed(self, rows: np.ndarray, now: int) -> np.ndarray:
        return self._count(rows, 0.5 ** ((now - rows["time"]) / DAY / _HALF_LIFE))

    def _first_purchases(self, start: int, end: int, known: int = 2**62) -> np.ndarray:
        """(customers, themes): the first time in [start, end), or else `end`."""
        rows, first = self._between(start, end), np.full(self._shape, end)
        rows = rows[rows["known"] < known]
        np.minimum.at(first, (rows["who"], rows["theme"]), rows["time"])
        return first

    def _put_off(self, who: np.ndarray, theme: np.ndarray, since: np.ndarray, end: int) -> None:
        starts, rows = np.full(self._shape, end), self._open
        np.minimum.at(starts, (who, theme), since)
        dropped = (rows["time"] >= starts[rows["who"], rows["theme"]]) & (rows["time"] < end)
        self._open = rows[~dropped]

    def _report(
        self, messages: pa.Table, kind: str, at: np.ndarray, keys: np.ndarray, happens: np.ndarray
    ) -> None:
        """One in ten is reported again a day later."""
        again = happens & (hash_random.uniform("again", kind, keys) < 0.1)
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
