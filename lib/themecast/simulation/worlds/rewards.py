"""The `rewards` world: cashback persuades, but is paid to those who would have bought anyway."""

from typing import Any

import numpy as np
from scipy.special import expit

from themecast import hash_random
from themecast.simulation.bank import Bank
from themecast.simulation.behaviour import Reaction, SimulatedSends
from themecast.simulation.market import Market

_SHARES = {"reminder": 0.0, "small-cashback": 0.15, "large-cashback": 0.45}
"""Each offer's reward, as a share of its campaign's value."""
_ALWAYS_REWARDED = ("grocery-boost", "fuel-saver")
_THRIFT = {
    "student": 0.7,
    "urban": 1.2,
    "family": 0.5,
    "traveller": 1.5,
    "trader": 1.0,
    "retired": 0.9,
}
_COSTS = {"email": 0.005, "push": 0.0, "sms": 0.12}
_REACH = {"email": 0.6, "push": 0.7, "sms": 0.95}
_DELAYS = {"email": 2.0, "push": 1.0, "sms": 1.0}
_PLACEMENTS = {"home": 0.85, "offers": 1.0, "account": 0.75}


class Rewards:
    """Each customer has a price: the reward at which they are half won over."""

    window_days, idle_clicks = 7, 0.04

    def react(self, market: Market, sends: SimulatedSends) -> Reaction:
        who = sends.who
        price = (
            0.3
            * market.labels["segment"][who].map(_THRIFT)
            * (market.numbers["income"][who] / 50_000) ** 0.6
            * np.exp(0.25 * hash_random.normal("price", market.bank.seed, who))
        )
        tempted = 1 / (1 + (price / np.maximum(sends.offer.map(_SHARES), 1e-9)) ** 3)
        # A reminder alone works on long-standing customers who know the theme.
        loyal = expit((market.numbers["tenure_months"][who] - 70) / 25)
        reminded = 0.02 + 0.16 * loyal * market.familiar[who, sends.theme]
        noticed = (
            sends.channel.map(_REACH)
            * (0.85 + 0.15 * np.cos((sends.hour - 13) * np.pi / 8))
            * (sends.placement.map(_PLACEMENTS) * (1.05 - 0.05 * sends.position))
            * np.maximum(1 - 0.1 * sends.others, 0.4)
        )
        persuasion = noticed * (reminded + 0.55 * tempted)
        return Reaction(persuasion, np.zeros(1), sends.channel.map(_DELAYS))


def settings(bank: Bank, usual: dict[str, Any]) -> dict[str, Any]:
    """The usual campaigns with offers, and channels that cost money."""

    def offers(campaign: dict[str, Any]) -> list[dict[str, Any]]:
        return [
            {"name": name, "reward": round(share * campaign["value"], 2)}
            for name, share in _SHARES.items()
            if share or campaign["name"] not in _ALWAYS_REWARDED
        ]

    return {
        "channels": {name: {"cost": cost} for name, cost in _COSTS.items()},
        "campaigns": [c | {"cost": 0.01, "offers": offers(c)} for c in usual["campaigns"]],
    }
