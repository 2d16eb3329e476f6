"""What one policy's messages truly earn."""

from collections.abc import Sequence
from datetime import date

import numpy as np
import pyarrow as pa

from themecast.config.campaigns import Campaign
from themecast.config.settings import Settings
from themecast.errors import ThemecastError
from themecast.simulation.behaviour import Categorical
from themecast.simulation.market import Market


class Account:
    """Delivers a policy's messages to its own copy of the market, and keeps the books.

    Attributes:
        daily: Each day's true incremental value, less the messages' costs and the rewards paid.
            Prices come from the settings, not from what the policy wrote in its messages.
        by_campaign: Each day's (4, campaigns): messages, costs, rewards, and that value.
    """

    def __init__(self, market: Market, conf: Settings, campaigns: Sequence[Campaign]) -> None:
        for campaign in campaigns:
            _check_simulated(campaign, market)
        self.market, self.conf, self.campaigns = market.afresh(), conf, campaigns
        self.daily: dict[date, float] = {}
        self.by_campaign: dict[date, np.ndarray] = {}
        self.messages, self.costs, self.rewards = 0, 0.0, 0.0
        self._prices = {
            (campaign.name, offer.name): (at, campaign.value or 0, offer.cost, offer.reward)
            for at, campaign in enumerate(campaigns)
            for offer in campaign.all_offers
        }
        self._channel_costs = {name: float(channel.cost) for name, channel in conf.channels.items()}

    @property
    def earned(self) -> float:
        """The net true incremental value so far."""
        return sum(self.daily.values())

    def play(self, day: date, messages: pa.Table) -> None:
        """Deliver a day's rows of `messages`; days must come in order."""
        offers = zip(messages["campaign"].to_pylist(), messages["offer"].to_pylist(), strict=True)
        positions = {offer: at for at, offer in enumerate(self._prices)}
        prices = np.array(list(self._prices.values()), float)
        campaign, value, cost, reward = prices[[positions[offer] for offer in offers]].T
        added = self.market.send(day, messages) * value
        cost = cost + Categorical.of(messages["channel"]).map(self._channel_costs)
        if reward.any():
            reward = reward * self.market.converted(messages)
        self.by_campaign[day] = np.array(
            [
                np.bincount(campaign.astype(int), each, len(self.campaigns))
                for each in (None, cost, reward, added - cost - reward)
            ]
        )
        _, costs, rewards, self.daily[day] = self.by_campaign[day].sum(axis=1).tolist()
        self.messages += len(messages)
        self.costs += costs
        self.rewards += rewards


def _check_simulated(campaign: Campaign, market: Market) -> None:
    """Any other campaign would seem to earn nothing. A mandatory notice is not meant to earn."""
    is_notice = campaign.mandatory and not campaign.subject
    if campaign.uses_spend or not (is_notice or campaign.theme in market.themes):
        raise ThemecastError(
            f"Campaign {campaign.name!r} cannot be simulated: these customers respond only to a "
            f"campaign with one `theme`, out of {', '.join(market.themes)}, and a fixed value and "
            "reward. Change or remove it, or try these settings with `themecast plan`."
        )
