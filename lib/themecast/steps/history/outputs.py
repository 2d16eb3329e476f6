"""What other stages may use of the published plans and sent messages."""

from themecast.steps.history.plans import DecideRecord, half_replaced, half_replaced_days, published
from themecast.steps.history.renames import with_former_names
from themecast.steps.history.sent import VERSION, has_unsent, replaced_days, sent_messages, unsent

__all__ = [
    "VERSION",
    "DecideRecord",
    "half_replaced",
    "half_replaced_days",
    "has_unsent",
    "published",
    "replaced_days",
    "sent_messages",
    "unsent",
    "with_former_names",
]
