"""What other stages may use of the contact lists and keys."""

from themecast.steps.contacts.audience_lists import AudienceLists, audience_file_faults
from themecast.steps.contacts.columns import check_contacts, contact_columns
from themecast.steps.contacts.list_checks import Row
from themecast.steps.contacts.lists import (
    ReadLists,
    alert_lines,
    check_list_sizes,
    check_lists,
    contact_lists,
    list_faults,
    read_lists,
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
    "AudienceLists",
    "ReadLists",
    "Row",
    "alert_lines",
    "audience_file_faults",
    "check_contacts",
    "check_list_sizes",
    "check_lists",
    "contact_columns",
    "contact_lists",
    "has_any_report",
    "list_faults",
    "load_unsubscribes",
    "profile_reports",
    "read_lists",
    "record_lists",
    "stamp_of",
    "with_customer_ids",
]
