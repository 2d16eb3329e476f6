"""What the response model believes, for the table `arms` and for summaries."""

from collections.abc import Sequence

import numpy as np

from themecast.bandits.learning import timings_of
from themecast.bandits.slates import slots_of
from themecast.config.campaigns import Campaign
from themecast.config.settings import Settings
from themecast.response.inputs import TYPICAL
from themecast.response.model import TEMPER, ResponseModel, added, thompson_shares
from themecast.response.policy import label_of
from themecast.response.terms import Cell
from themecast.response.trials import Trials

_SHOWN_ROWS, _SHOWN_NAMES = 300, 5


def arm_figures(
    model: ResponseModel, trials: Trials, conf: Settings
) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """For `timing` and `slate`: (draws, arms) mean effects on recent receivers, and (arms,) shares.

    Shares leave costs and rewards aside.
    """
    recent = np.flatnonzero(trials["sent"] & (trials["age"] < trials["age"].min(initial=10**6) + 7))
    some = trials.take(recent[:: len(recent) // _SHOWN_ROWS + 1])
    scores = some["score"] if len(some) else -np.expm1(-np.exp([TYPICAL]))
    customers, values = model.encode(some.traits, len(scores)), model.tempered
    found, slots = model.predict(customers, scores), slots_of(conf.bandits.slate)
    timings = found.lift([Cell("", True, "", "", *arm) for arm in timings_of(conf)], values)
    lifts = {"timing": timings}
    if slots:
        by_slot = model.slots(customers, slots, values)
        lifts = {"timing": timings + _at_best(by_slot), "slate": by_slot + _at_best(timings)}
    unconverted = found.unconverted("", values)
    return {
        name: (
            _untempered(added(unconverted, lift).mean(axis=2).T),
            thompson_shares(lift, np.ones((len(scores), len(lift)), bool)).mean(axis=0),
        )
        for name, lift in lifts.items()
    }


def _untempered(effects: np.ndarray) -> np.ndarray:
    """The delta method: whole draws would skew upwards, since a caused rate is never negative."""
    centre = np.median(effects, axis=0)
    return centre + (effects - centre) / TEMPER


def _at_best(lifts: np.ndarray) -> np.ndarray:
    """(draws, rows): the arm that is best on the whole."""
    return lifts[lifts.mean(axis=(1, 2)).argmax()]


def basis_line(model: ResponseModel, campaigns: Sequence[Campaign]) -> str:
    """Whether the values of these campaigns are assumed or measured."""
    if not model.is_measured:
        return (
            "Values are incremental and assumed: until enough messages and holdouts have "
            "outcomes, they rest on the score and on a modest common effect"
        )
    sent, held, _ = np.sum(list(model.evidence.values()), axis=0)
    line = f"Values are incremental and measured, on {sent:,} messages and {held:,} kept back"
    new = [c.name for c in campaigns if c.subject and not model.has_measured(label_of(c))]
    more = f" and {len(new) - _SHOWN_NAMES} more" if len(new) > _SHOWN_NAMES else ""
    return f"{line}; assumed for {', '.join(new[:_SHOWN_NAMES])}{more}" if new else line
