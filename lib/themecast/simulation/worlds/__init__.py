"""The simulated worlds: a bank, its campaigns, and how its customers truly respond.

Each was fixed before any learning policy ran on it. Do not tune one to a result.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from themecast.errors import ThemecastError, did_you_mean
from themecast.simulation.bank import Bank
from themecast.simulation.behaviour import Behaviour
from themecast.simulation.comparison import scenario
from themecast.simulation.histories import RealBank
from themecast.simulation.market import Market
from themecast.simulation.responses import INDIFFERENT, USUAL
from themecast.simulation.worlds import channels, habit, rewards


@dataclass(frozen=True)
class World:
    """`settings` says where it differs from `scenario`, given its bank and those settings."""

    behaviour: Behaviour
    settings: Callable[[Any, dict[str, Any]], dict[str, Any]] = lambda bank, usual: {}
    needs_histories: bool = False

    def build(
        self, customers: int, seed: int, days: int, histories: Path | None = None
    ) -> tuple[Market, dict[str, Any]]:
        """Its market, with a theme for each campaign in their order, and its settings.

        Real histories give no more customers than they hold. Other worlds ignore them.
        """
        bank: Bank | RealBank
        if not self.needs_histories:
            bank, settings = scenario(customers, seed)
        elif histories:
            bank = RealBank.read(histories, customers, seed)
            _, settings = scenario(bank.customers, seed)
        else:
            raise ThemecastError(
                "This world runs on real purchases. Give --histories a Parquet file with "
                "customer_id, date, amount and theme."
            )
        settings |= self.settings(bank, settings)
        themes = [campaign["theme"] for campaign in settings["campaigns"]]
        return Market(bank, themes, days, self.behaviour), settings


WORLDS = {
    "usual": World(USUAL),
    "indifferent": World(INDIFFERENT),
    "habit": World(habit.Habit(), habit.settings, needs_histories=True),
    "channels": World(channels.Channels()),
    "rewards": World(rewards.Rewards(), rewards.settings),
}


def world_named(name: str) -> World:
    if name not in WORLDS:
        raise ThemecastError(
            f"There is no world {name!r}. Choose from {', '.join(WORLDS)}."
            + did_you_mean(name, WORLDS)
        )
    return WORLDS[name]
