"""What other stages may use of the report: its pages."""

from themecast.steps.reports.report_files import remove_customer_pages

__all__ = ["remove_customer_pages"]
