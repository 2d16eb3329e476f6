"""What one policy's messages truly earn."""

from collections.abc import Sequence
from datetime import date

import numpy as np
import pyarrow as pa

from themecast.config.campaigns import Campaign
from themecast.config.settings import Settings
from themecast.simulation.behaviour import Categorical
from themecast.simulation.market import Market


class Account:
    """Delivers a policy's messages to its own copy of the market, and keeps the books.

    Attributes:
        daily: Each day's true incremental value, less the messages' costs and the rewards paid.
            Prices come from the settings, not from what the policy wrote in its messages.
    """

    def __init__(self, market: Market, conf: Settings, campaigns: Sequence[Campaign]) -> None:
        self.market, self.conf, self.campaigns = market.afresh(), conf, campaigns
        self.daily: dict[date, float] = {}
        self.messages, self.costs, self.rewards = 0, 0.0, 0.0
        self._prices = {
            (campaign.name, offer.name): (campaign.value or 0, offer.cost, offer.reward)
            for campaign in campaigns
            for offer in campaign.all_offers
        }
        self._channel_costs = {name: float(channel.cost) for name, channel in conf.channels.items()}

    @property
    def earned(self) -> float:
        """The net true incremental value so far."""
        return sum(self.daily.values())

    def earned_in(self, days: int) -> float:
        """The same, over the first days alone."""
        return sum(list(self.daily.values())[:days])

    def play(self, day: date, messages: pa.Table) -> None:
        """Deliver a day's rows of `messages`; days must come in order."""
        offers = zip(messages["campaign"].to_pylist(), messages["offer"].to_pylist(), strict=True)
        positions = {offer: at for at, offer in enumerate(self._prices)}
        prices = np.array(list(self._prices.values()), float)
        value, cost, reward = prices[[positions[offer] for offer in offers]].T
        added = float(self.market.send(day, messages) @ value)
        costs = float(
            cost.sum() + Categorical.of(messages["channel"]).map(self._channel_costs).sum()
        )
        rewards = float(self.market.converted(messages) @ reward) if reward.any() else 0.0
        self.daily[day] = added - costs - rewards
        self.messages += len(messages)
        self.costs += costs
        self.rewards += rewards
