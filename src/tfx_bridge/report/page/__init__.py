"""Lays results out as HTML. Python decides what is shown, and the templates decide how."""

from tfx_bridge.report.page.bundle_view import bundle_html
from tfx_bridge.report.page.whole_page import history_page, notebook_fragment, report_page

__all__ = ["bundle_html", "history_page", "notebook_fragment", "report_page"]
