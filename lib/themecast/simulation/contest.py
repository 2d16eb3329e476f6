"""What a policy's messages truly earn, beside what a usual campaign tool would with as many."""

from collections import Counter
from collections.abc import Sequence
from datetime import date, timedelta
from typing import Any

import numpy as np
import pyarrow as pa

from themecast import keyed
from themecast.bandits.slates import slots_of
from themecast.config.campaigns import Campaign
from themecast.config.settings import Settings
from themecast.features.events import DAY, day_number
from themecast.simulation.bank import Bank
from themecast.simulation.market import Market

_OFFERS = {
    "hotel-cashback": ("Hotels", 12.0),
    "lounge-pass": ("Airlines", 20.0),
    "dining-points": ("Restaurants", 3.0),
    "grocery-boost": ("Groceries", 2.0),
    "fuel-saver": ("Fuel", 2.5),
}


def scenario(customers: int, seed: int) -> tuple[Bank, dict[str, Any]]:
    """A bank and its settings. Fixed before any policy was compared: do not tune it to a result."""
    rules = {"quota": max(customers // 40, 1), "stop_after_conversion": False}
    return Bank(customers, days=180, rows_per_customer=80, seed=seed), {
        "workspace": ".",
        "transactions": "exports/*.csv",
        "customers": "customers.csv",
        "outcomes": "outcomes/*.csv",
        "consent": "everyone",
        "holdout": 0.1,
        "training": {"models": ["frequency"]},
        "allocation": {"seed": seed},
        "campaigns": [
            {"name": name, "theme": theme, "value": value, **rules}
            for name, (theme, value) in _OFFERS.items()
        ],
    }


class Contest:
    """Sends a policy's messages, and has a rival for each send window match their number."""

    def __init__(self, market: Market, conf: Settings, campaigns: Sequence[Campaign]) -> None:
        self.market, self.messages = market.afresh(), 0
        self.earned = 0.0
        """The true incremental value so far."""
        self.rivals = {
            window: TopScore(market.afresh(), conf, campaigns, window)
            for window in conf.send_windows
        }
        self._values = {campaign.name: float(campaign.value or 0) for campaign in campaigns}

    def play(self, day: date, messages: pa.Table) -> None:
        names = messages["campaign"].to_pylist()
        self.earned += float(self.market.send(day, messages) @ [self._values[n] for n in names])
        self.messages += len(messages)
        for rival in self.rivals.values():
            rival.play(day, Counter(names))

    @property
    def best_rival(self) -> "TopScore":
        """The one whose fixed send time turned out best."""
        return max(self.rivals.values(), key=lambda rival: rival.earned)


class TopScore:
    """Each campaign in turn takes its highest scores, and sends in the middle of one window.

    It keeps the caps and the cool-down, has no holdout, and spreads channels and slots evenly.
    """

    def __init__(
        self, market: Market, conf: Settings, campaigns: Sequence[Campaign], window: str
    ) -> None:
        self.window, self.messages, self.earned = window, 0, 0.0
        self._market, self._conf = market, conf
        self._campaigns = [campaign for campaign in campaigns if campaign.theme]
        self._sent: dict[date, np.ndarray] = {}

    def play(self, day: date, volumes: Counter[str]) -> None:
        caps, scores = self._conf.caps, self._market.scores(day)
        sent = np.zeros((len(scores), len(self._campaigns)), bool)
        room = np.minimum(caps.per_day, caps.per_week - self._lately(day, 6, sent).sum(axis=1))
        cooling = self._lately(day, caps.cooldown_days, sent) > 0
        for at, campaign in enumerate(self._campaigns):
            free = np.flatnonzero((sent.sum(axis=1) < room) & ~cooling[:, at])
            theirs = scores[free, self._market.themes.index(str(campaign.theme))]
            sent[free[np.argsort(-theirs, kind="stable")[: volumes[campaign.name]]], at] = True
        self._sent[day] = sent
        who, which = np.nonzero(sent)
        values = np.array([float(campaign.value or 0) for campaign in self._campaigns])
        self.earned += float(self._market.send(day, self._rows(day, who, which)) @ values[which])
        self.messages += len(who)

    def _lately(self, day: date, days: int, like: np.ndarray) -> np.ndarray:
        """(customers, campaigns) messages in so many days before this one."""
        recent = (sent for on, sent in self._sent.items() if on >= day - timedelta(days))
        return sum(recent, np.zeros(like.shape, int))

    def _rows(self, day: date, who: np.ndarray, which: np.ndarray) -> pa.Table:
        conf, keys = self._conf, keyed.bits(day_number(day), who, which)
        hours = conf.send_windows[self.window]
        minute = (hours.start + (hours.end - hours.start) % 1_440 // 2) % 1_440
        slots: Sequence[tuple[object, object]] = slots_of(conf.bandits.slate)
        placements, positions = zip(*slots or [(None, None)], strict=True)
        slot = keyed.bits("slot", keys) % np.uint64(len(placements))
        channel = keyed.bits("channel", keys) % np.uint64(len(conf.channels))
        send_at = np.full(len(who), (day_number(day) * DAY + 60 * minute) * 1_000_000)
        return pa.table(
            {
                "customer_id": self._market.people["customer_id"].take(who),
                "campaign": pa.array([c.name for c in self._campaigns], "str").take(which),
                "theme": pa.array([c.theme for c in self._campaigns], "str").take(which),
                "channel": pa.array(list(conf.channels)).take(channel),
                "send_at": pa.array(send_at, pa.timestamp("us", "UTC")),
                "placement": pa.array(placements, pa.string()).take(slot),
                "position": pa.array(positions, pa.int32()).take(slot),
            }
        )
