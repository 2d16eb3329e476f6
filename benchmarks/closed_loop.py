"""`themecast simulate` in one process, for many days and seeds.

The allocator, its audit, the bandits, the lag curves and the uplift models are the night's own
code. What Spark does for them is done here in NumPy: joining facts, crediting purchases, and
building uplift examples. The scores are the simulator's decayed frequencies, and the uplift model
sees the score and the attributes only. `check` holds this against real nights.
"""

from collections.abc import Sequence
from datetime import date, timedelta
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from themecast import keyed
from themecast.allocation.rules.catalogue import load_campaigns
from themecast.allocation.rules.facts import FACTS
from themecast.allocation.rules.reasons import Reason
from themecast.allocation.rules.rulebook import Rulebook
from themecast.allocation.spark.planning import plan_here
from themecast.bandits.learning import LOG, features_of, learn_from
from themecast.causal.examples import Examples
from themecast.causal.selection import select
from themecast.config.settings import Settings, load_settings
from themecast.features.events import DAY, day_number
from themecast.simulation.contest import Contest, scenario
from themecast.simulation.market import Market
from themecast.simulation.responses import Responses


class Nights:
    """Stands in for the workspace. Every campaign has a theme of its own, in the market's order."""

    def __init__(self, conf: Settings, market: Market, identities: np.ndarray) -> None:
        self.conf, self.campaigns, self.identities = conf, load_campaigns(conf), identities
        self.contest = Contest(market, conf, self.campaigns)
        self.market, self.ids = self.contest.market, market.people["customer_id"].combine_chunks()
        self.traits = market.people.drop_columns("customer_id")
        self.sent: list[pa.Table] = []
        self.trials: dict[date, tuple[np.ndarray, ...]] = {}
        self.model, self.fitted_on = None, date.min

    def run(self, day: date, scores: np.ndarray) -> pa.Table:
        """Learn, decide and deliver. Returns the day's messages."""
        bandits = learn_from(self._log(day), self.conf, day).bandits
        book = Rulebook(self.conf, self.campaigns, day, bandits=bandits)
        self._fit_uplift(day)
        planned = plan_here(self._facts(book, scores), book, "")
        decisions = planned.decisions.sort_by("customer_id")
        messages = planned.messages.sort_by("message_id")
        self.contest.play(day, messages)

        who = pc.index_in(messages["customer_id"], self.ids)
        theirs = decisions["context"].take(who)
        columns = [pc.map_lookup(theirs, name, "first") for name in features_of(self.conf)[1:]]
        more = {
            "who": who,
            "sent_on": pa.repeat(day, len(who)),
            "context": _rows(np.column_stack([messages["score"], *columns])),
        }
        self.sent.append(pa.table(dict(zip(messages.column_names, messages.columns)) | more))  # noqa: B905
        reasons = pc.list_flatten(decisions["reasons"]).to_numpy().reshape(scores.shape)
        held_out = decisions["holdout"].to_numpy()[:, None] & (reasons >= Reason.CONVERTED)
        cells = np.nonzero((reasons == Reason.SENT) | held_out)
        self.trials[day] = *cells, scores[cells], reasons[cells] == Reason.SENT
        return messages

    def _log(self, day: date) -> pa.Table:
        """Each send, with the lag of the first purchase within its window that is known by now."""
        if not self.sent:
            return LOG.empty_table()
        sent, bought = pa.concat_tables(self.sent), self.market.purchases
        bought = bought[bought["time"] >= day_number(self.market.bank.end) * DAY]
        bought = bought[bought["known"] < day_number(day) * DAY]
        theme = pc.index_in(sent["theme"], pa.array(self.market.themes)).to_numpy()
        times = sent["send_at"].cast(pa.int64()).to_numpy() // 10**6

        def place(who: np.ndarray, theme: np.ndarray, time: np.ndarray) -> np.ndarray:
            return (who.astype(int) * len(self.campaigns) + theme) * 2**32 + time

        sends = place(sent["who"].to_numpy(), theme, times)
        order, purchases = np.argsort(sends), place(*(bought[n] for n in ("who", "theme", "time")))
        latest = order[np.searchsorted(sends[order], purchases, "right") - 1]
        wait, lags = purchases - sends[latest], np.full(len(sent), 10**6)
        earns = (wait >= 0) & (wait < self.conf.outcomes.window_days * DAY)
        np.minimum.at(lags, latest[earns], (bought["known"] // DAY - times[latest] // DAY)[earns])
        sent = sent.append_column("lag", pa.array(lags, mask=lags == 10**6))
        return sent.append_column("sends", pa.repeat(1, len(sent))).select(LOG.names).cast(LOG)

    def _fit_uplift(self, day: date) -> None:
        conf, window = self.conf, timedelta(self.conf.outcomes.window_days)
        closed = [
            on for on in self.trials if on + window + timedelta(conf.outcomes.late_days) <= day
        ]
        if (
            closed
            and conf.uplift.allocate
            and (day - self.fitted_on).days >= conf.uplift.every_days
        ):
            names, parts = np.array([campaign.name for campaign in self.campaigns]), []
            for on in closed:
                who, which, scores, sent = self.trials[on]
                converted = self.market.bought(on, on + window, day)[who, which]
                signals, traits = np.zeros((len(who), 0), np.float32), self.traits.take(who)
                parts.append(Examples(who, names[which], scores, signals, traits, sent, converted))
            selection = select(Examples.join(parts), in_force=self.model is not None)
            self.model, self.fitted_on = selection.model, day

    def _facts(self, book: Rulebook, scores: np.ndarray) -> pa.Table:
        size = len(self.ids)
        columns = {
            "customer_id": self.ids,
            "identity": self.identities,
            "probabilities": _rows(scores),
            "consent": np.full(size, 2 ** len(book.channels) - 1),
            "quiet": np.zeros(size, int),
        }
        if self.sent:
            recent = pa.concat_tables(self.sent[-book.reach :]).sort_by("who").combine_chunks()
            days = pc.days_between(pa.scalar(book.as_of), recent["sent_on"])
            items = pa.table([recent["campaign"], recent["channel"], days], _HISTORY)
            offsets = np.searchsorted(recent["who"].to_numpy(), np.arange(size + 1))
            columns["history"] = pa.ListArray.from_arrays(offsets, items.to_struct_array().chunk(0))
        if self.model:
            signals = np.zeros((*scores.shape, 0), np.float32)
            columns["uplifts"] = _rows(self.model.effects(book.names, scores, signals, self.traits))
        return pa.table({n: columns.get(n, pa.nulls(size)) for n in FACTS.names}).cast(FACTS)


_HISTORY = ["campaign", "channel", "days"]


def play(seed: int, customers: int, days: int, responses: Responses) -> Contest:
    bank, usual = scenario(customers, seed)
    conf = load_settings(usual)
    market = Market(bank, [c["theme"] for c in usual["campaigns"]], days, responses)
    nights = Nights(conf, market, keyed.bits(seed, np.arange(customers)).view(np.int64))
    for day in (bank.end + timedelta(night) for night in range(days)):
        nights.run(day, nights.market.scores(day))
    return nights.contest


def summary(contests: Sequence[Contest]) -> dict[str, float]:
    """Our incremental value over the rival's, at its best fixed time and at a random one."""
    ours = np.array([contest.earned for contest in contests])
    best = np.array([contest.best_rival.earned for contest in contests])
    usual = np.mean([[rival.earned for rival in c.rivals.values()] for c in contests])
    return {
        "gain": round(ours.sum() / best.sum(), 2),
        "lowest_gain": round((ours / best).min(), 2),
        "gain_over_any_fixed_time": round(ours.mean() / usual, 2),
        "messages": round(np.mean([contest.messages for contest in contests])),
        "rival_messages": round(np.mean([c.best_rival.messages for c in contests])),
    }


def check(folder: Path, customers: int, days: int, spark: Any) -> int:
    """Run real nights, then these on their scores. Returns the number of messages, all equal."""
    from themecast.steps.simulate import simulate
    from themecast.workspace import Workspace
    from themecast.workspace.tables.decisions import DECISIONS, MESSAGES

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
    assert nights.contest.earned == real["earned"]
    return real["messages"]


def _rows(matrix: np.ndarray) -> pa.Array:
    flat = pa.array(matrix.ravel(), pa.float32())
    return pa.FixedSizeListArray.from_arrays(flat, matrix.shape[1]).cast(pa.list_(pa.float32()))
