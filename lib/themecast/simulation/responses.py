"""How the customers of the `usual` and `indifferent` worlds respond to a message. All invented."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from themecast.simulation.behaviour import Categorical, Reaction, SimulatedSends

if TYPE_CHECKING:
    from themecast.simulation.market import Market


@dataclass(frozen=True)
class Responses:
    """A message's known effect on buying in its theme within `window_days`.

    Someone who can be persuaded makes an extra purchase, with a chance that is the product of
    `lift` and the factors below. That earns nothing from a sure thing, who buys anyway. Someone
    who is put off may drop the purchases that they would have made.

    Attributes:
        segments: Each segment's factor; a negative one is its chance of being put off.
        strangers: The factor for those who had never bought in the theme.
        channels: Each channel's factor, and the mean days until the purchase.
        best_hours: The best time to send on the first day, and `drift_days` later.
        off_peak: The factor for a time far from the best.
        placements: Each placement's factor, and its further factor for each position after 1.
        fatigue: The factor for each other message on that day and the seven before.
        idle_clicks: The chance of a click that leads to nothing.
    """

    window_days: int = 7
    lift: float = 0.6
    segments: Mapping[str, float] = field(
        default_factory=lambda: {
            "student": 1.0,
            "urban": 1.0,
            "traveller": 0.5,
            "family": 0.25,
            "trader": 0.0,
            "retired": -0.15,
        }
    )
    strangers: float = 0.5
    channels: Mapping[str, tuple[float, float]] = field(
        default_factory=lambda: {"email": (1.0, 3.0), "push": (0.7, 0.3), "sms": (0.5, 0.7)}
    )
    best_hours: tuple[float, float] = (19.0, 14.0)
    drift_days: int = 60
    off_peak: float = 0.5
    placements: Mapping[str, tuple[float, float]] = field(
        default_factory=lambda: {"home": (1.0, 0.85), "offers": (0.85, 1.0), "account": (0.7, 0.95)}
    )
    fatigue: float = 0.85
    idle_clicks: float = 0.03

    def react(self, market: Market, sends: SimulatedSends) -> Reaction:
        openness = market.labels["segment"][sends.who].map(self.segments)
        reach, delay = _looked_up(self.channels, sends.channel)
        top, fade = _looked_up(self.placements, sends.placement)
        best = np.interp((sends.day - market.bank.end).days, [0, self.drift_days], self.best_hours)
        timing = self.off_peak + (1 - self.off_peak) * np.exp(-(((sends.hour - best) / 4) ** 2))
        persuasion = (
            self.lift
            * np.maximum(openness, 0)
            * np.where(market.familiar[sends.who, sends.theme], 1, self.strangers)
            * reach
            * timing
            * (top * fade ** (sends.position - 1))
            * self.fatigue**sends.others
        )
        return Reaction(persuasion, np.maximum(-openness, 0), delay)


def _looked_up(pairs: Mapping[str, tuple[float, float]], names: Categorical) -> list[np.ndarray]:
    return [names.map({name: pair[at] for name, pair in pairs.items()}) for at in range(2)]


# Both were fixed before any policy was compared on them: do not tune them to a result.
USUAL = Responses()
INDIFFERENT = Responses(
    lift=0.2,
    segments=dict.fromkeys(USUAL.segments, 1.0),
    strangers=0.25,
    channels={name: (1.0, delay) for name, (_, delay) in USUAL.channels.items()},
    off_peak=1.0,
    placements=dict.fromkeys(USUAL.placements, (1.0, 1.0)),
)
"""Every segment, channel, hour and slot does equally well, so there is little to learn."""
