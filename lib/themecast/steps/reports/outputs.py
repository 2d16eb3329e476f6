"""What other stages may use of the report: its pages."""

from themecast.steps.reports.report_files import folder_of, page_path, prune, remove_customer_pages

__all__ = ["folder_of", "page_path", "prune", "remove_customer_pages"]
