"""The Python API, which the commands also use. Nothing in it touches an event loop, so it works in a notebook."""

from typing import TYPE_CHECKING

from batchkit.api.workspace import Progress, Study, Workspace, grid_schema, start_in_background
from batchkit.domain.messages import labelled_lines
from batchkit.domain.status import exit_status
from batchkit.errors import BatchkitError, InputError, StoreError
from batchkit.report.selection import Filter, Selection
from batchkit.settings import Settings

if TYPE_CHECKING:
    from batchkit.engine.checking import CheckPlan as CheckPlan
    from batchkit.engine.checking import Finding as Finding

__all__ = [
    "BatchkitError",
    "Filter",
    "InputError",
    "Progress",
    "Selection",
    "Settings",
    "StoreError",
    "Study",
    "Workspace",
    "exit_status",
    "grid_schema",
    "labelled_lines",
    "start_in_background",
]
