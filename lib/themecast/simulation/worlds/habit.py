"""The `habit` world: real cardholders, whom a message moves more the more they buy there."""

from datetime import timedelta
from typing import Any

import numpy as np

from themecast import hash_random
from themecast.simulation.behaviour import Reaction, SimulatedSends
from themecast.simulation.histories import RealBank
from themecast.simulation.market import Market

_VALUES = (4.0, 6.0, 10.0, 5.0, 8.0)
_HABIT_DAYS = 90
_DELAYS = {"email": 2.0, "push": 0.5, "sms": 0.5}
_PLACEMENTS = {"home": 0.75, "offers": 0.6, "account": 1.0}


class Habit:
    """A message adds to the customer's rate of purchases, so its effect saturates."""

    window_days, idle_clicks = 7, 0.05

    def react(self, market: Market, sends: SimulatedSends) -> Reaction:
        who = sends.who
        bought = market.counts(sends.day - timedelta(_HABIT_DAYS), sends.day)[who, sends.theme]
        habit = 0.05 + bought**1.5 / (bought**1.5 + 3**1.5)
        # Large purchases are planned, and a message seldom prompts one.
        impulse = 1 / (1 + (market.numbers["usual_amount"][who] / 150) ** 2)
        # Busy cardholders have the app open; the others read email.
        busy = 1 / (1 + (8 / market.numbers["purchases_a_month"][who]) ** 2)
        reach = sends.channel.choose({"email": 1 - 0.6 * busy, "push": 0.2 + busy, "sms": 0.5})
        timing = np.interp(sends.hour, [6, 10, 15, 21], [0.6, 1.0, 0.8, 0.4])
        slot = sends.placement.map(_PLACEMENTS) / sends.position**0.3
        temperament = np.exp(0.3 * hash_random.normal("temperament", market.bank.seed, who))
        rate = 0.9 * habit * impulse * temperament * slot / (1 + 0.2 * sends.others)
        persuasion = -np.expm1(-rate * (reach * timing))
        return Reaction(persuasion, np.zeros(1), sends.channel.map(_DELAYS))


def settings(bank: RealBank, usual: dict[str, Any]) -> dict[str, Any]:
    """A campaign for each of the themes with most buyers."""
    campaigns = zip(usual["campaigns"], bank.popular_themes, _VALUES, strict=False)
    return {
        "themes": "as_given",
        "sensitive_themes": "allow",
        "campaigns": [
            rules | {"name": f"theme-{rank}", "theme": theme, "value": value}
            for rank, (rules, theme, value) in enumerate(campaigns, 1)
        ],
    }
