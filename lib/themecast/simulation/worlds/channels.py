"""The `channels` world: the best channel, hour and placement differ from customer to customer."""

import numpy as np
from scipy.special import expit, ndtr

from themecast import hash_random
from themecast.simulation.behaviour import Reaction, SimulatedSends
from themecast.simulation.market import Market

_FREE_AT = {
    "student": 20.0,
    "urban": 19.0,
    "family": 14.0,
    "traveller": 9.0,
    "trader": 8.0,
    "retired": 10.5,
}
_REGIONS = {"north": 0.25, "south": -0.25, "east": 0.0, "west": 0.1, "central": -0.1}
_DELAYS = {"email": 2.5, "push": 0.2, "sms": 1.0}


class Channels:
    """A message must be seen, which hangs on who gets it how, and must then convince."""

    window_days, idle_clicks = 7, 0.02

    def react(self, market: Market, sends: SimulatedSends) -> Reaction:
        who = sends.who
        age, income, tenure = (market.numbers[n][who] for n in ("age", "income", "tenure_months"))
        young, old = expit((35 - age) / 4), expit((age - 58) / 5)
        at_a_desk = expit(np.log(income / 45_000) / 0.3)
        reach = sends.channel.choose(
            {"push": 0.1 + 0.8 * young, "email": 0.15 + 0.65 * at_a_desk, "sms": 0.25 + 0.6 * old}
        )
        # An email waits in the inbox. The others are missed unless the customer is free.
        is_free = np.exp(-np.abs(sends.hour - market.labels["segment"][who].map(_FREE_AT)) / 5)
        waits = sends.channel.map({"email": 0.7, "push": 0.25, "sms": 0.4})
        settled = expit((tenure - 60) / 20)
        placement = sends.placement.choose(
            {"home": 0.8, "offers": 1 - 0.45 * settled, "account": 0.55 + 0.45 * settled}
        )
        scrolls = np.where(sends.position <= 2, 1.0, 0.7)
        seen = reach * (waits + (1 - waits) * is_free) * (placement * scrolls)

        interest = (
            -0.75
            + 0.5 * market.familiar[who, sends.theme]
            + market.labels["region"][who].map(_REGIONS)
            + 0.3 * hash_random.normal("interest", market.bank.seed, who)
            - 0.25 * np.maximum(sends.others - 1, 0)
        )
        intrudes = sends.channel.choose({"email": 0.0, "push": 0.06 * old, "sms": 0.08 * young})
        return Reaction(seen * ndtr(interest), intrudes, sends.channel.map(_DELAYS))
