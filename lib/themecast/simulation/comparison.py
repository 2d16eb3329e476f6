"""What a policy's messages truly earn, beside what an expert's and an oracle's would."""

from collections.abc import Sequence
from typing import Any

from themecast.config.campaigns import Campaign
from themecast.config.settings import Settings
from themecast.simulation.account import Account
from themecast.simulation.bank import Bank
from themecast.simulation.market import Market
from themecast.simulation.rivals import Expert, Oracle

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


class Comparison(Account):
    """A policy's account. The rivals play as many days as it has, and only when they are read."""

    def __init__(self, market: Market, conf: Settings, campaigns: Sequence[Campaign]) -> None:
        super().__init__(market, conf, campaigns)
        self._expert = Expert(market, conf, campaigns)
        self._oracle = Oracle(market, conf, campaigns)

    @property
    def expert(self) -> Expert:
        return self._expert.run(len(self.daily))

    @property
    def oracle(self) -> Oracle:
        return self._oracle.run(len(self.daily))
