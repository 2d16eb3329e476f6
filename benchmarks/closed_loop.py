"""`themecast simulate` in one process, for many days and seeds.

The allocator, its audit, the sample, the response model and the bandits are the night's own code.
What Spark does for them is done here in NumPy: joining facts, and joining the sample with its
outcomes. The scores are the simulator's decayed frequencies. `check` holds this to real nights.
"""

from datetime import date, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from themecast.allocation.rules.catalogue import load_campaigns
from themecast.allocation.rules.facts import FACTS
from themecast.allocation.rules.past import PAST, with_past
from themecast.allocation.rules.rulebook import Rulebook
from themecast.allocation.spark.planning import plan_here
from themecast.bandits.learning import learn_from
from themecast.config.settings import Settings, load_settings
from themecast.features.events import DAY, day_number
from themecast.response.policy import ResponsePolicy, label_of, learn_response, selected
from themecast.response.sample import MAX_TRIALS, as_map, bandit_log, trials_of
from themecast.response.trials import Trials
from themecast.simulation.comparison import Comparison, scenario
from themecast.simulation.market import Market

_NEVER = 2**62


class Nights:
    """Stands in for the workspace. Every campaign has a theme of its own, in the market's order."""

    def __init__(self, conf: Settings, market: Market, identities: np.ndarray) -> None:
        self.conf, self.campaigns, self.identities = conf, load_campaigns(conf), identities
        self.comparison = Comparison(market, conf, self.campaigns)
        self.market, self.ids = (
            self.comparison.market,
            market.people["customer_id"].combine_chunks(),
        )
        people = market.people.drop_columns("customer_id")
        traits = {name: people[name].combine_chunks() for name in sorted(people.column_names)}
        self.texts = {name: column for name, column in traits.items() if column.type == "string"}
        self.numbers = {name: column for name, column in traits.items() if name not in self.texts}
        self.names = pa.array([campaign.name for campaign in self.campaigns])
        self.spent = np.full(len(self.campaigns), Decimal(0))
        self.sent: list[pa.Table] = []
        self.sample: list[pa.Table] = []
        self.clicks: list[np.ndarray] = []

    def rulebook(self, day: date) -> Rulebook:
        """With what was learnt and spent before the day. Rewards count as they were expected."""
        conf, trials, bandits = self.conf, self._trials(day), {}
        model = learn_response(trials, conf, self.campaigns, day)
        if set(conf.bandits.policies.values()) != {"response"}:
            bandits = selected(learn_from(bandit_log(trials, conf, day), conf, day).bandits, conf)
        self.policy = ResponsePolicy(
            model, bandits, None, len(self.ids), [*self.numbers], [*self.texts]
        )
        spent = dict(zip(self.names.to_pylist(), self.spent, strict=True))
        return Rulebook(conf, self.campaigns, day, spent, self.policy)

    def run(self, day: date, scores: np.ndarray) -> pa.Table:
        """Learn, decide and deliver. Returns the day's messages."""
        book = self.rulebook(day)
        planned = plan_here(with_past(self.facts(book, scores), self.past(book)), book, "")
        self.spent = self.spent + planned.totals.costs + planned.totals.rewards
        messages = planned.messages.sort_by("message_id")
        self.comparison.play(day, messages)

        self.sent.append(self._numbered(messages, day))
        sample = self._numbered(planned.totals.sends, day)
        times = messages["send_at"].take(pc.index_in(sample["message_id"], messages["message_id"]))
        sample = sample.append_column("sent_at", _seconds(times.fill_null(0)))
        self.sample.append(
            sample.sort_by([("customer_id", "ascending"), ("campaign", "ascending")])
        )
        reports = self.market.reports(day, day + timedelta(1))
        clicks = self._numbered(reports.filter(pc.field("kind") == "click"), day)
        columns = [clicks["pair"], *(_seconds(clicks[n]) for n in ("timestamp", "known_at"))]
        self.clicks.append(np.array(columns, int))
        return messages

    def _numbered(self, rows: pa.Table, day: date) -> pa.Table:
        who = pc.index_in(rows["customer_id"], self.ids).to_numpy().astype(int)
        pair = who * len(self.names) + pc.index_in(rows["campaign"], self.names).to_numpy()
        rows = rows.append_column("who", [who]).append_column("pair", [pair])
        return rows.append_column("as_of", pa.repeat(day, len(rows)))

    def _trials(self, day: date) -> Trials:
        if not self.sample:
            return Trials.of({}, sent=[])
        rows = pa.concat_tables(self.sample[-self.conf.bandits.memory_days :]).combine_chunks()
        if len(draws := rows["draw"].to_numpy()) > MAX_TRIALS:
            rows = rows.filter(draws < np.partition(draws, MAX_TRIALS)[MAX_TRIALS])
        bought = self._purchases(day)
        pair, sent_at = rows["pair"].to_numpy(), rows["sent_at"].to_numpy()
        start, window = (
            rows["as_of"].cast(pa.int32()).to_numpy().astype(int) * DAY,
            self.conf.outcomes.window_days,
        )

        def lags(events: np.ndarray, since: np.ndarray, days: int) -> pa.Array:
            """The days until the first event of each row's pair within so many was known."""
            known = _first_known(events, pair, since, days)
            return pa.array((known - start) // DAY, mask=known == _NEVER)

        labels = pa.array(map(label_of, self.campaigns)).take(pair % len(self.names))
        columns = {
            "campaign": labels,
            "scored_by": labels,
            "sent": rows["message_id"].is_valid(),
            "window": np.full(len(rows), window),
            "converted": lags(bought, start, window + 1),
            "credited": lags(bought, sent_at, window),
            "clicked": lags(np.hstack(self.clicks), sent_at, window),
        }
        return trials_of(pa.table({name: rows[name] for name in rows.column_names} | columns), day)

    def facts(self, book: Rulebook, scores: np.ndarray) -> pa.Table:
        """Rows of `FACTS` without a past."""
        size = len(self.ids)
        columns = {
            "customer_id": self.ids,
            "identity": self.identities,
            "probabilities": _rows(scores),
            "consent": np.full(size, 2 ** len(book.channels) - 1),
            "quiet": np.zeros(size, int),
            "attributes": as_map(self.texts, size, pa.string()),
        }
        if self.numbers:
            columns["context"] = _rows(np.column_stack(list(self.numbers.values())))
        return pa.table({n: columns.get(n, pa.nulls(size)) for n in FACTS.names}).cast(FACTS)

    def past(self, book: Rulebook) -> pa.Table:
        """Rows of `PAST`: the recent messages, and those that a known purchase has followed."""
        if not self.sent:
            return PAST.empty_table()
        closes = book.each("stop_after_conversion", bool).any()
        sent = pa.concat_tables(self.sent if closes else self.sent[-book.reach :])
        days = pc.days_between(pa.scalar(book.as_of), sent["as_of"])
        columns = {"identity": self.identities[sent["who"].to_numpy()], "days": days}
        rows = pa.table({n: columns[n] if n in columns else sent[n] for n in PAST.names}).cast(PAST)
        known = _first_known(
            self._purchases(book.as_of),
            sent["pair"].to_numpy(),
            _seconds(sent["send_at"]).to_numpy(),
            self.conf.outcomes.window_days,
        )
        converted = rows.filter(known < _NEVER).drop_columns("days")
        recent = rows.filter(pc.field("days") >= -book.reach)
        return pa.concat_tables([recent, converted], promote_options="default")

    def _purchases(self, day: date) -> np.ndarray:
        """(3, purchases): the pair, the time and when it was known, since messages began."""
        bought = self.market.purchases
        bought = bought[bought["time"] >= day_number(self.market.bank.end) * DAY]
        bought = bought[bought["known"] < day_number(day) * DAY]
        pairs = bought["who"] * len(self.names) + bought["theme"]
        return np.array([pairs, bought["time"], bought["known"]])


def _first_known(events: np.ndarray, pair: np.ndarray, since: np.ndarray, days: int) -> np.ndarray:
    """When the first event of each row's pair within so many days was known."""
    places = events[0] * 2**32 + events[1]
    order = np.argsort(places)
    first, stop = (
        np.searchsorted(places[order], pair * 2**32 + since + n * DAY) for n in (0, days)
    )
    known = np.full(len(pair), _NEVER)
    while (left := np.flatnonzero(first < stop)).size:
        known[left] = np.minimum(known[left], events[2, order[first[left]]])
        first[left] += 1
    return known


def check(folder: Path, customers: int, days: int, spark: Any) -> int:
    """Run real nights, then these on their scores. Returns the number of messages, all equal."""
    from themecast.steps.simulate import simulate
    from themecast.tables.decisions import DECISIONS, MESSAGES
    from themecast.workspace import Workspace

    real = simulate(folder, days, customers, spark=spark).details["default"]
    workspace = Workspace(load_settings(folder / "default" / "themecast.yaml"), spark)
    bank, usual = scenario(customers, 0)
    market = Market(bank, [c["theme"] for c in usual["campaigns"]], days)
    hashed = spark.createDataFrame(market.people).selectExpr(
        "customer_id", "xxhash64(customer_id) h"
    )
    nights = Nights(workspace.conf, market, hashed.toArrow().sort_by("customer_id")["h"].to_numpy())
    columns = ["message_id", "channel", "send_at", "placement", "position"]
    for day in (bank.end + timedelta(night) for night in range(days)):
        scores = workspace.collect(DECISIONS, as_of=day).sort_by("customer_id")["scores"]
        ours = nights.run(day, pc.list_flatten(scores).to_numpy().reshape(customers, -1))
        theirs = workspace.collect(MESSAGES, as_of=day).sort_by("message_id")
        assert ours.select(columns).to_pylist() == theirs.select(columns).to_pylist(), day
        for name in ("timing_propensity", "slot_propensity"):
            np.testing.assert_allclose(ours[name], theirs[name])
    assert nights.comparison.earned == real["earned"]
    return real["messages"]


def _rows(matrix: np.ndarray) -> pa.Array:
    flat = pa.array(matrix.ravel(), pa.float32())
    return pa.FixedSizeListArray.from_arrays(flat, matrix.shape[1]).cast(pa.list_(pa.float32()))


def _seconds(instants: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.divide(instants.cast(pa.int64()), 10**6)
