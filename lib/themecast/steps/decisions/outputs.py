"""What other stages may use of deciding: its checks and its summary."""

from themecast.steps.decisions.decide_checks import check_settings
from themecast.steps.decisions.decide_record import result_of

__all__ = ["check_settings", "result_of"]
