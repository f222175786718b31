"""What the commands and the dashboard share with the report, so that all three word and lay out a thing alike."""

from batchkit.report import grouping, layout, shapes, wording
from batchkit.report.document import environment
from batchkit.report.files import Files

__all__ = ["Files", "environment", "grouping", "layout", "shapes", "wording"]
