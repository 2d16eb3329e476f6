"""What other stages may use of deciding: its checks, its inputs and its summary."""

from themecast.steps.decisions.decide import rulebook
from themecast.steps.decisions.decide_audiences import Audiences
from themecast.steps.decisions.decide_checks import check_settings, settings_faults, theme_finder
from themecast.steps.decisions.decide_facts import DayFacts, day_facts, with_unscored_ids
from themecast.steps.decisions.decide_past import past_of
from themecast.steps.decisions.decide_record import result_of
from themecast.steps.decisions.decide_subjects import with_merchants, with_pilots

__all__ = [
    "Audiences",
    "DayFacts",
    "check_settings",
    "day_facts",
    "past_of",
    "result_of",
    "rulebook",
    "settings_faults",
    "theme_finder",
    "with_merchants",
    "with_pilots",
    "with_unscored_ids",
]
