"""How each table belongs to a study, and which of its columns hold ids. Packing, unpacking and deleting follow this.

A new table goes in `PARTS` or in `OF_THE_STORE`, and a new column that holds ids or JSON goes in its table's `Part`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

from sqlalchemy import ColumnElement, Table, select

from batchkit.store import ids
from batchkit.store import tables as t


@dataclass(frozen=True)
class Part:
    """A table whose rows each belong to one study."""

    table: Table
    owner: str  # The column among `references` that shows whose a row is.
    references: Mapping[str, Table]  # Each column that holds an id, or a JSON list of ids, and the table of those ids.
    without_ids: tuple[str, ...] = ()  # Columns that hold JSON, or are named like an id, and hold none of the store's.
    packed: bool = True  # False for rows that a store works out for itself.
    left_behind: Mapping[str, object] = field(default_factory=dict)  # What a pack holds in place of these columns.


# A table comes after those that it refers to.
PARTS = (
    Part(
        t.studies,
        "id",
        {"id": t.studies},
        # The outlook's rounds are by lane, and unpacking drops them.
        without_ids=("execution", "dormant", "outlook", "frontier", "also_admitted"),
        left_behind={"submitter": None, "notified": None, "dormant": None, "review_after": 0.0},
    ),
    Part(
        t.revisions,
        "study_id",
        {"study_id": t.studies},
        without_ids=("existing", "factors", "grid", "data", "typed", "code"),
    ),
    Part(t.transcript_files, "study_id", {"study_id": t.studies}),
    Part(
        t.lanes,
        "study_id",
        {"id": t.lanes, "study_id": t.studies},
        without_ids=("endpoint", "price", "dialect"),
        left_behind={"account": None},
    ),
    Part(t.shapes, "lane_id", {"id": t.shapes, "lane_id": t.lanes}, without_ids=("spec", "shared")),
    Part(t.prompts, "id", {"id": t.prompts}, without_ids=("detail",)),
    Part(
        t.nodes,
        "id",
        {
            "id": t.nodes,
            "study_id": t.studies,
            "shape_id": t.shapes,
            "parent_id": t.nodes,
            "quotes": t.nodes,
            "gate_id": t.nodes,
            "replaced_id": t.nodes,
            "prompt_id": t.prompts,
            "preamble_id": t.prompts,
        },
    ),
    Part(t.quotes, "quoted_id", {"quoted_id": t.nodes, "node_id": t.nodes}),
    Part(t.cells, "id", {"id": t.cells, "study_id": t.studies}, without_ids=("factors",)),
    Part(t.places, "cell_id", {"cell_id": t.cells, "node_id": t.nodes, "other_cell_id": t.cells}),
    # A batch's label, and the ids of its requests at the provider, stay as they were sent: see `sent_as`.
    Part(
        t.batches,
        "study_id",
        {"id": t.batches, "study_id": t.studies, "lane_id": t.lanes},
        without_ids=("file_id", "remote_id"),
    ),
    Part(
        t.calls,
        "id",
        {"id": t.calls, "node_id": t.nodes, "lane_id": t.lanes, "shape_id": t.shapes, "batch_id": t.batches},
    ),
    Part(t.attempts, "call_id", {"call_id": t.calls, "batch_id": t.batches}),
    Part(t.replies, "call_id", {"call_id": t.calls, "batch_id": t.batches}, without_ids=("detail",)),
    Part(t.renders, "call_id", {"call_id": t.calls}),
    Part(t.tool_results, "call_id", {"call_id": t.calls}),
    Part(t.ratings, "study_id", {"study_id": t.studies, "call_id": t.calls}),
    Part(t.tallies, "shape_id", {"shape_id": t.shapes}, packed=False),
    Part(t.readings, "study_id", {"study_id": t.studies}, packed=False),
    # With no steps, an unpacked study is not seen by a scheduler or a runner.
    Part(t.steps, "study_id", {"study_id": t.studies}, packed=False),
)
OF_THE_STORE = (t.workers, t.servers, t.deleted_studies)
PACKED = tuple(part for part in PARTS if part.packed)

# The tables whose ids carry their study's id, each with a study's range. The database numbers the rows of the others.
RANGES = {t.nodes: ids.serials, t.prompts: ids.serials, t.cells: ids.serials, t.calls: ids.calls}

_BY_TABLE = {part.table: part for part in PARTS}


def owned(part: Part, study_id: int) -> ColumnElement[bool]:
    """The condition that picks a study's rows."""
    column, target = part.table.c[part.owner], part.references[part.owner]
    if target is t.studies:
        return column == study_id
    if target in RANGES:
        return column.between(*RANGES[target](study_id))
    return column.in_(select(target.c.id).where(owned(_BY_TABLE[target], study_id)))
