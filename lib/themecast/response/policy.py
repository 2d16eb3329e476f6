"""What a day decides by: the response model, and whatever the settings put in its place."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from functools import lru_cache
from itertools import product
from typing import Protocol

import numpy as np
import pyarrow.compute as pc

from themecast import hash_random
from themecast.bandits.bandit import Bandit
from themecast.bandits.learning import priors_for
from themecast.config.campaigns import Campaign
from themecast.config.settings import Settings
from themecast.config.subjects import NO_THEME
from themecast.ingest.text import key
from themecast.response.fitting import FitOptions, fit_model
from themecast.response.model import ResponseModel
from themecast.response.terms import NO_THEME_MARK, Cell, Level
from themecast.response.traits import Traits
from themecast.response.trials import Trials


class EffectModel(Protocol):
    """Another model of what a message adds, which knows nothing of offers and channels."""

    def effects(self, campaigns: Sequence[str], scores: np.ndarray, traits: Traits) -> np.ndarray:
        """(customers, campaigns), as are the scores. Campaigns go by their `label`."""
        ...


@dataclass(frozen=True)
class ResponsePolicy:
    model: ResponseModel
    bandits: Mapping[str, Bandit] = field(default_factory=dict)
    """`timing` and `slate`, where they choose in the model's place."""
    learner: EffectModel | None = None
    """Where it says who gets what, in the model's place."""
    customers: int = 0
    """How many are scored, over all blocks; 0 where there is only one."""
    numbers: Sequence[str] = ()
    """The attributes that follow `bandits.context` in the facts' `context`."""
    texts: Sequence[str] = ()
    """Those in the facts' `attributes`."""

    @classmethod
    def assumed(cls, conf: Settings, campaigns: Sequence[Campaign], as_of: date) -> ResponsePolicy:
        """Before any evidence."""
        model = learn_response(Trials.of({}, sent=[]), conf, campaigns, as_of)
        return cls(model, selected(priors_for(conf, as_of), conf))


def selected(bandits: Mapping[str, Bandit], conf: Settings) -> dict[str, Bandit]:
    return {name: b for name, b in bandits.items() if conf.bandits.policies[name] != "response"}


@lru_cache(4_096)
def label(first_name: str, subject: str | None) -> str:
    """A campaign as the models know it: the same after a rename, and new in a new theme."""
    if subject == NO_THEME:
        return key(first_name) + NO_THEME_MARK
    return f"{key(first_name)}: {key(subject or '')}"


def label_of(campaign: Campaign) -> str:
    return label(campaign.all_names[0], campaign.subject)


def arms_of(campaign: Campaign, conf: Settings) -> list[Cell]:
    """By offer, then channel, then send window."""
    name, offers = label_of(campaign), [offer.name for offer in campaign.all_offers]
    arms = product(offers, conf.channels, conf.send_windows)
    return [Cell(name, True, name, *arm) for arm in arms]


def learn_response(
    trials: Trials, conf: Settings, campaigns: Sequence[Campaign], as_of: date
) -> ResponseModel:
    open_cells = [Cell("", True, placement=name) for name in conf.bandits.slate.placements]
    open_cells += [arm for campaign in campaigns for arm in arms_of(campaign, conf)]
    options = FitOptions(
        conf.bandits.half_life_days, conf.outcomes.late_days, open_cells, _seeds(conf)
    )
    random = np.random.default_rng(
        hash_random.bits("response", conf.allocation.seed, as_of.toordinal())
    )
    sent = pc.value_counts(trials.rows["campaign"].filter(trials["sent"])).to_pylist()
    tried = dict(sorted((row["values"], row["counts"]) for row in sent))
    return replace(fit_model(trials.observed(), options, random), tried=tried)


def _seeds(conf: Settings) -> dict[Level, float]:
    """`bandits.past` had no holdout, so it compares arms, and proves no effect."""
    results = {}
    for past, channel, window in product(conf.bandits.past, conf.channels, conf.send_windows):
        if past.channel in (None, channel) and past.send_window in (None, window):
            sends = min(past.sends, conf.bandits.prior_sends)
            results["timing", f"{channel}\t{window}"] = sends, sends * past.conversions / past.sends
    sends, conversions = np.sum([(1e-9, 0), *results.values()], axis=0)
    return {
        level: float(np.log((won + 1) / (sent * conversions / sends + 1)))
        for level, (sent, won) in results.items()
    }
