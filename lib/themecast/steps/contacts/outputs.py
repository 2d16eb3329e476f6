"""What other stages may use of the contact lists and keys."""

from themecast.steps.contacts.columns import check_contacts, contact_columns
from themecast.steps.contacts.list_checks import Row
from themecast.steps.contacts.lists import (
    check_list_sizes,
    check_lists,
    contact_lists,
    record_lists,
)
from themecast.steps.contacts.outcome_files import (
    has_any_report,
    profile_reports,
    stamp_of,
    with_customer_ids,
)
from themecast.steps.contacts.unsubscribes import load_unsubscribes

__all__ = [
    "Row",
    "check_contacts",
    "check_list_sizes",
    "check_lists",
    "contact_columns",
    "contact_lists",
    "has_any_report",
    "load_unsubscribes",
    "profile_reports",
    "record_lists",
    "stamp_of",
    "with_customer_ids",
]
