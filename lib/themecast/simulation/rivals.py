"""The yardsticks: a competent marketer, and a policy that knows how each customer responds.

Both keep the caps, the cool-downs, the quotas and a holdout, and send in the middle of a window.
They take `Market.scores` as the chance of buying anyway. Other contact rules do not bind them.
"""

import heapq
from collections.abc import Sequence
from dataclasses import replace
from datetime import date, timedelta
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from themecast import hash_random
from themecast.allocation.rules.payments import PaymentTerms
from themecast.config.campaigns import Campaign
from themecast.config.settings import Settings
from themecast.features.events import DAY, day_number
from themecast.simulation.account import Account
from themecast.simulation.behaviour import Categorical, SimulatedSends
from themecast.simulation.market import Market


class Picks(NamedTuple):
    """(messages,) each. An arm is an offer, a channel and a window: see `Rival.arms`."""

    who: np.ndarray
    campaign: np.ndarray
    arm: np.ndarray
    slot: np.ndarray


class Rival(Account):
    """Plays by itself. Subclasses say who gets what."""

    def __init__(self, market: Market, conf: Settings, campaigns: Sequence[Campaign]) -> None:
        super().__init__(market, conf, [campaign for campaign in campaigns if campaign.subject])
        size, slate = len(market.people), conf.bandits.slate
        self._everyone = np.arange(size)
        self._held_out = (
            hash_random.uniform("holdout", market.bank.seed, self._everyone) < conf.holdout
        )
        self._themes = [market.themes.index(c.themes[0]) for c in self.campaigns]
        self._quotas = [size if c.quota is None else c.quota for c in self.campaigns]
        usual = conf.caps.cooldown_days
        self._cooldowns = np.array(
            [usual if c.cooldown_days is None else c.cooldown_days for c in self.campaigns]
        )
        self._last_sent = np.full((size, len(self.campaigns)), -(10**6))
        self._receivers: list[np.ndarray] = []
        self._minutes = np.array(
            [(h.start + (h.end - h.start) % 1_440 // 2) % 1_440 for h in conf.send_windows.values()]
        )
        names, positions = slate.placements or [None], slate.positions if slate.placements else 1
        self._placements = Categorical(names, np.repeat(np.arange(len(names)), positions))
        self._positions = np.tile(np.arange(1, positions + 1), len(names))

    def run(self, days: int) -> Self:
        """Play on until so many days from the bank's end have been played."""
        caps = self.conf.caps
        for night in range(len(self.daily), days):
            day = self.market.bank.end + timedelta(night)
            week = np.concatenate([np.zeros(0, int), *self._receivers[-6:]])
            room = caps.per_week - np.bincount(week, None, len(self._everyone))
            room = np.minimum(room, caps.per_day) * ~self._held_out
            is_open = (night - self._last_sent > self._cooldowns) & (room > 0)[:, None]
            picks = self.pick(day, self.market.scores(day)[:, self._themes], is_open, room)
            self._last_sent[picks.who, picks.campaign] = night
            self._receivers.append(picks.who)
            self.play(day, self._rows(day, picks))
        return self

    def pick(self, day: date, scores: np.ndarray, is_open: np.ndarray, room: np.ndarray) -> Picks:
        """`scores` and `is_open` are (customers, campaigns); `room` is each one's cap today."""
        raise NotImplementedError

    def arms(self, campaign: int) -> np.ndarray:
        """(3, arms): the offer, channel and window of each."""
        offers = len(self.campaigns[campaign].all_offers)
        return np.indices((offers, len(self.conf.channels), len(self._minutes))).reshape(3, -1)

    def prices(self, campaign: int) -> tuple[float, np.ndarray, np.ndarray]:
        """A conversion's value, and each arm's cost and reward."""
        offer, channel, _ = self.arms(campaign)
        offers = self.campaigns[campaign].all_offers
        cost, reward = np.array([(o.cost, o.reward) for o in offers], float)[offer].T
        postage = np.array([c.cost for c in self.conf.channels.values()], float)[channel]
        return PaymentTerms.of(self.campaigns[campaign].value).fixed, cost + postage, reward

    def worth(
        self, day: date, campaign: int, who: np.ndarray, scores: np.ndarray, turn: int = 0
    ) -> np.ndarray:
        """(who, arms): the true expected net value of a customer's message number `turn` today."""
        sends = self._imagined(day, campaign, who, self._slot(self._slots_by_customer, turn)[who])
        sends = replace(sends, others=sends.others + turn)
        persuasion, aversion, _ = self.market.responses.react(self.market, sends)
        anyway, (value, cost, reward) = scores[who, campaign, None], self.prices(campaign)
        added = (1 - anyway) * persuasion - anyway * aversion
        return added * (value - reward) - anyway * reward - cost

    @cached_property
    def _appeal_of_slots(self) -> np.ndarray:
        """(customers, slots), on the first day and the first campaign's first arm."""
        sends = self._imagined(self.market.bank.end, 0, self._everyone, self._everyone * 0)
        first = np.zeros(1, int)
        sends = replace(
            sends,
            offer=sends.offer[first],
            channel=sends.channel[first],
            hour=sends.hour[first],
            placement=self._placements,
            position=self._positions,
        )
        return self.market.responses.react(self.market, sends).persuasion

    @cached_property
    def _slots_by_customer(self) -> np.ndarray:
        """(customers, slots), best first."""
        return np.argsort(-self._appeal_of_slots, axis=1, kind="stable")

    @staticmethod
    def _slot(ranked: np.ndarray, turn: int | np.ndarray) -> np.ndarray:
        return ranked[..., np.minimum(turn, ranked.shape[-1] - 1)]

    def _imagined(
        self, day: date, campaign: int, who: np.ndarray, slot: np.ndarray
    ) -> SimulatedSends:
        """A (who, arms) grid."""
        offer, channel, window = self.arms(campaign)
        return SimulatedSends(
            day,
            who[:, None],
            np.array(self._themes[campaign]),
            offer=Categorical([o.name for o in self.campaigns[campaign].all_offers], offer),
            channel=Categorical(list(self.conf.channels), channel),
            hour=self._minutes[window] / 60,
            placement=self._placements[slot[:, None]],
            position=self._positions[slot[:, None]],
            others=self.market.messages_lately(day)[who, None],
        )

    def _rows(self, day: date, picks: Picks) -> pa.Table:
        campaigns, channels = self.campaigns, self.conf.channels
        offer, rest = np.divmod(picks.arm, len(channels) * len(self._minutes))
        channel, window = np.divmod(rest, len(self._minutes))
        offer += np.cumsum([0, *(len(c.all_offers) for c in campaigns)])[picks.campaign]
        send_at = (day_number(day) * DAY + 60 * self._minutes[window]) * 1_000_000
        has_slot = np.array([c.carousel for c in channels.values()])[channel]
        placement = pa.array(self._placements.codes[picks.slot], mask=~has_slot)
        return pa.table(
            {
                "customer_id": self.market.people["customer_id"].take(picks.who),
                "campaign": pa.array([c.name for c in campaigns]).take(picks.campaign),
                "offer": pa.array([o.name for c in campaigns for o in c.all_offers]).take(offer),
                "theme": pa.array([c.themes[0] for c in campaigns]).take(picks.campaign),
                "channel": pa.array(list(channels)).take(channel),
                "send_at": pa.array(send_at, pa.timestamp("us", "UTC")),
                "placement": pa.array(self._placements.names, pa.string()).take(placement),
                "position": pa.array(self._positions[picks.slot], mask=~has_slot),
            }
        )


class Expert(Rival):
    """Each campaign in turn takes its top scores, by the best fixed arm and slots.

    On the first day it is told the one channel and window, and each campaign's offer, that truly
    earn most on its audience. It skips a message that would not pay if it caused every conversion.
    """

    def pick(self, day: date, scores: np.ndarray, is_open: np.ndarray, room: np.ndarray) -> Picks:
        ranked = np.argsort(-self._appeal_of_slots.sum(axis=0), kind="stable")
        taken, parts = np.zeros(len(scores), int), []
        for at, arm in enumerate(self.fixed_arms):
            free = np.flatnonzero(is_open[:, at] & (taken < room) & self._pays(at, scores)[:, arm])
            who = free[_top(scores[free, at], self._quotas[at])]
            same = np.ones_like(who)
            parts.append((who, same * at, same * arm, self._slot(ranked, taken[who])))
            taken[who] += 1
        return Picks(*map(np.concatenate, zip(*parts, strict=True)))

    @cached_property
    def fixed_arms(self) -> list[int]:
        """Each campaign's. The audience is as many top scores as one cool-down goes through."""
        day, routes = self.market.bank.end, len(self.conf.channels) * len(self._minutes)
        scores, totals = self.market.scores(day)[:, self._themes], []
        for at, quota in enumerate(self._quotas):
            who = _top(scores[:, at], quota * (self._cooldowns[at] + 1))
            worth = self.worth(day, at, who, scores) * self._pays(at, scores)[who]
            totals.append(worth.sum(axis=0).reshape(-1, routes))
        route = int(np.argmax(sum(total.max(axis=0) for total in totals)))
        return [int(total[:, route].argmax()) * routes + route for total in totals]

    def _pays(self, campaign: int, scores: np.ndarray) -> np.ndarray:
        """(customers, arms) Boolean."""
        value, cost, reward = self.prices(campaign)
        return scores[:, campaign, None] * (value - reward) > cost


class Oracle(Rival):
    """Knows each customer's response, but not what they will buy.

    It fills the quotas greedily by true expected net value, with each customer's best arm and
    slots. It does not plan for later days, so it is a high mark and not a bound.
    """

    def pick(self, day: date, scores: np.ndarray, is_open: np.ndarray, room: np.ndarray) -> Picks:
        turns = min(room.max(initial=1), len(self.campaigns))
        queue, options = [], []
        for at in range(len(self.campaigns)):
            free = np.flatnonzero(is_open[:, at])
            # The other campaigns cannot use up more customers than they have messages.
            who = free[_top(self.worth(day, at, free, scores).max(axis=1), sum(self._quotas))]
            worth = np.array([self.worth(day, at, who, scores, turn) for turn in range(turns)])
            values, arms = worth.max(axis=2).T.tolist(), worth.argmax(axis=2).T.tolist()
            options.append(dict(zip(who.tolist(), zip(values, arms, strict=True), strict=True)))
            queue += [(-values[0], one, at, 0) for one, (values, _) in options[at].items()]
        heapq.heapify(queue)
        left, taken, picks = list(self._quotas), [0] * len(scores), []
        while queue and queue[0][0] < 0 and any(left):
            _, one, at, turn = heapq.heappop(queue)
            if not left[at] or taken[one] >= room[one]:
                continue
            values, arms = options[at][one]
            if turn < taken[one]:  # it was priced as an earlier message of that customer's day
                heapq.heappush(queue, (-values[taken[one]], one, at, taken[one]))
                continue
            picks.append((one, at, arms[turn], turn))
            left[at] -= 1
            taken[one] += 1
        who, campaign, arm, place = np.array(picks, int).reshape(-1, 4).T
        ranked = self._slots_by_customer
        return Picks(who, campaign, arm, ranked[who, np.minimum(place, ranked.shape[1] - 1)])


def _top(values: np.ndarray, count: int) -> np.ndarray:
    return np.argsort(-values, kind="stable")[:count]
