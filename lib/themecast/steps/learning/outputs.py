"""What other stages may use of what was learned and measured."""

from themecast.steps.learning.learn import check_names
from themecast.steps.learning.learn_outcomes import check_reports
from themecast.steps.learning.policy import policy_for
from themecast.steps.learning.records import LearnRecord, UpliftRecord
from themecast.steps.learning.uplift_inputs import campaign_log, conversions, known_before

__all__ = [
    "LearnRecord",
    "UpliftRecord",
    "campaign_log",
    "check_names",
    "check_reports",
    "conversions",
    "known_before",
    "policy_for",
]
