"""An evaluation as a page, as JSON and as a pandas frame, and the notebook displays."""

from typing import TYPE_CHECKING

from tfx_bridge.compat.imports import lazy_exports

__all__ = ["Evaluation", "bundle_html", "load_metrics", "register_visualizations", "write_report"]

if TYPE_CHECKING:
    from tfx_bridge.report.evaluation import Evaluation, load_metrics, write_report
    from tfx_bridge.report.notebook import register_visualizations
    from tfx_bridge.report.page import bundle_html

__getattr__ = lazy_exports(__name__)
