"""How the channel, the send window and the slot of each message are learned."""

from math import ceil
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from themecast.config.base import Listed, Name, Names, Section, Share
from themecast.config.campaigns import Count

PolicyName = Literal[
    "response", "thompson", "neural_thompson", "epsilon_greedy", "ucb1", "linucb", "uniform"
]
Position = Annotated[Count, Field(ge=1, le=10)]


class Past(Section):
    """Results from before themecast. A channel or window that is left out stands for all."""

    channel: Name | None = None
    """One of `channels`."""
    send_window: Name | None = None
    """One of `send_windows`."""
    sends: Annotated[Count, Field(ge=1)]
    """The messages that were sent."""
    conversions: Count
    """Those of them that converted."""

    @model_validator(mode="after")
    def _is_a_rate(self) -> Self:
        if self.conversions > self.sends:
            raise ValueError("there are more `conversions` than `sends`.")
        return self


class Forbidden(Section):
    """A combination that no message may have. What is left out matches anything."""

    campaign: Name | None = None
    """A campaign's name."""
    channel: Name | None = None
    """One of `channels`."""
    placement: Name | None = None
    """One of `placements`."""
    position: Position | None = None
    """A place in the carousel, from 1."""

    @model_validator(mode="after")
    def _names_something(self) -> Self:
        if not any(self.model_dump().values()):
            raise ValueError("name a `campaign`, `channel`, `placement` or `position`.")
        return self


class Slate(Section):
    """The carousels in which an offer can appear. A slot is a placement and a position."""

    policy: PolicyName = "response"
    """For the slot: the response model, or a bandit of its own."""
    placements: Annotated[Names, Field(max_length=6)] = ("home", "offers", "account")
    """With none, messages get no slot."""
    positions: Position = 5
    """The places in each carousel."""
    forbidden: Listed[Forbidden] = ()

    @model_validator(mode="after")
    def _has_distinct_placements(self) -> Self:
        if len(set(self.placements)) < len(self.placements):
            raise ValueError("a placement is listed twice.")
        return self


class Bandits(Section):
    """How each message's channel, send window and slot are chosen."""

    policy: PolicyName = "response"
    """For the channel and send window: the response model, or a bandit of their own."""
    slate: Slate = Slate()
    reward: Literal["conversion", "click"] = "conversion"
    """What a bandit counts as a success. With `click`, the two Thompson bandits are the default."""
    pending: Literal["censored", "failure"] = "censored"
    """How a bandit counts a pending send. `failure` starves slow channels, and selects them too."""
    half_life_days: float = Field(14, ge=1, le=180)
    """To a bandit, a send this old counts half. The response model follows drift as quickly."""
    floor: Share = 0.03
    """The share of choices that is spread evenly over the arms that are allowed."""
    past: Listed[Past] = ()
    """Seeds the priors. Of several entries that match an arm, the last holds."""
    prior_sends: Count = 200
    """An entry of `past` weighs as much as this many sends at most."""
    context: Annotated[Names, Field(max_length=30)] = ()
    """Numeric SQL expressions over attributes and features, such as `count_30d['Hotels']`."""
    epsilon: Share = 0.1
    """The share that `epsilon_greedy` explores."""
    optimism: float = Field(0.3, ge=0, le=100)
    """The weight of `linucb`'s bonus."""

    @property
    def policies(self) -> dict[str, PolicyName]:
        """For `timing` and `slate`. A setting that only bandits heed selects them."""
        needs_bandits = self.reward == "click" or self.pending == "failure"

        def policy(section: "Bandits | Slate", bandit: PolicyName) -> PolicyName:
            is_left_out = "policy" not in section.model_fields_set
            return bandit if needs_bandits and is_left_out else section.policy

        return {"timing": policy(self, "thompson"), "slate": policy(self.slate, "neural_thompson")}

    @property
    def memory_days(self) -> int:
        """Older sends are not read. To a bandit they would count for under 2%."""
        return max(ceil(6 * self.half_life_days), 30)
