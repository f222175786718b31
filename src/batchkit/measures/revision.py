"""A revision of a study, as one read of the store sees it: its grid, its cells, and their levels."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from batchkit.expr.values import DrawnList, Level
from batchkit.grid import conditions
from batchkit.grid.compile.binding import Binder, Context
from batchkit.grid.design import Design
from batchkit.grid.schema.grid import Grid
from batchkit.jsonio import dumps, loads
from batchkit.measures import trust
from batchkit.measures.cache import Cache
from batchkit.store import frames, revisions, studies
from batchkit.store.database import Store
from batchkit.store.transaction import Tx
from batchkit.usercode.files import Code

_MARKUP = re.compile(rb"\{[{%#]")


@dataclass(frozen=True)
class RevisionCell:
    """A model at one level of every factor, and of each branch that it takes.

    Under `draws`, each replicate is a record of its own, with what it drew among its `factors`.
    """

    id: int
    name: str
    model: str
    factors: dict[str, str]
    replicates: int
    replicates_before: int = 0

    def has(self, replicate: int) -> bool:
        return 0 < replicate - self.replicates_before <= self.replicates

    def level(self, factor: str) -> str | None:
        return self.model if factor == "model" else self.factors.get(factor)

    def label(self, factors: Collection[str]) -> str:
        """What it is called among cells that differ in these factors."""
        return " / ".join(level for factor in factors if (level := self.level(factor)) is not None)


def level_column(factor: str) -> str:
    """The column of a frame of cells that holds a factor's levels. A factor may be named like any other column."""
    return "model" if factor == "model" else f"level of {factor}"


def as_cells(rows: pl.DataFrame) -> list[RevisionCell]:
    """A frame of cells as records."""
    chosen = rows.select(frames.CELLS.names()).iter_rows()
    return [
        RevisionCell(number, name, model, loads(factors), *counts) for number, name, model, factors, *counts in chosen
    ]


def load_design(tx: Tx, study_id: int, number: int) -> Design:
    """The grid of a revision, with the rows of its data files."""
    stored = revisions.get(tx, studies.get(tx, study_id), number)
    return Design.from_stored(stored.grid, revisions.data(tx, study_id, number), revisions.code(tx, study_id, number))


class Revision:
    """`number` is the latest if it is None. A caller that has loaded the revision's `design` already may set it."""

    def __init__(self, store: Store, tx: Tx, cache: Cache, study_id: int, number: int | None) -> None:
        self.store, self.tx, self.cache = store, tx, cache
        self.study = studies.get(tx, study_id)
        stored = revisions.get(tx, self.study, number)
        self.number: int = stored.number
        self.factor_names: list[str] = stored.factors  # With the branches and draws, and without `model`.
        self.pilot: int | None = stored.pilot
        self.digest: bytes = stored.digest
        self.conversations: int = stored.conversations
        self.cell_ids = frames.cell_ids(tx, study_id, self.number)
        self.has_passing_readings = False  # Whether any reading so far may come out differently next time.

    @cached_property
    def design(self) -> Design:
        return load_design(self.tx, self.study.id, self.number)

    @property
    def grid(self) -> Grid:
        return self.design.grid

    @cached_property
    def code(self) -> Code:
        """Those of its Python files that the user has trusted."""
        return trust.code_of(self.store, self.study.id, self.design.code)

    @cached_property
    def binder(self) -> Binder:
        return Binder(self.design)

    @cached_property
    def measures(self) -> list[str]:
        """The names of the measures, and of the probes that have options."""
        return conditions.measure_names(self.design)

    @cached_property
    def reported(self) -> dict[str, tuple[str, str | None]]:
        """What has values, such as `rating` or `quality.warm`, each with its measure and its criterion."""
        found: dict[str, tuple[str, str | None]] = {}
        for name in self.measures:
            criteria = self.grid.measures[name].criteria if name in self.grid.measures else []
            found |= {f"{name}.{criterion}": (name, criterion) for criterion in criteria}
            if not criteria:
                found[name] = (name, None)
        return found

    @cached_property
    def embedding_measures(self) -> list[str]:
        """The measures whose classifier is trained on the whole study."""
        return [name for name, measure in self.grid.measures.items() if measure.embedding]

    @cached_property
    def factors(self) -> list[str]:
        """Every name that has a level: `model`, the factors, the branches and the draws."""
        return ["model", *self.design.recorded]

    @cached_property
    def has_templated_variables(self) -> bool:
        """Whether a level's variable may be a template, and so depend on the other factors."""
        grid = self.grid
        written = [
            [given for given in grid.factors.values() if isinstance(given, list | dict)],
            [model.vars for model in grid.models],
            [each.candidates for each in grid.draws.values()],
        ]
        return bool(_MARKUP.search(dumps(written)))

    def needs(self, names: Collection[str]) -> set[str]:
        return conditions.needs(self.grid, names)

    def cells(self, wanted: Collection[int]) -> pl.DataFrame:
        """Those of these cells that are the revision's, in the grid's order, with a column for each factor."""
        ids = pl.DataFrame({"cell": list(wanted)}, {"cell": pl.Int64})
        ids = ids.filter(pl.col("cell").is_between(self.cell_ids.start, self.cell_ids.stop - 1))
        found = self.cache.rows(f"cells of revision {self.number}", ids, self._read_cells, key=["cell"])
        return found if found["cell"].is_sorted() else found.sort("cell")

    def _read_cells(self, wanted: pl.DataFrame) -> pl.DataFrame:
        rows = frames.cells_of(self.tx, wanted["cell"].to_list())
        levels = [loads(text) for text in rows["factors"]]
        return rows.with_columns(
            pl.Series(level_column(name), [own.get(name) for own in levels], pl.String) for name in self.factor_names
        )

    def cells_named(self, name: str) -> list[RevisionCell]:
        """The records of the cell of this name, in the order of their replicates."""
        numbers = frames.cells_named(self.tx, self.study.id, self.number, name)
        return as_cells(self.cells(numbers)) if numbers else []

    def context(self, model: str, factors: dict[str, str]) -> Context:
        """The names that a cell's templates see."""
        return self.binder.context(next(each for each in self.grid.models if each.label == model), factors)

    def level(self, cell: RevisionCell, factor: str) -> Level | DrawnList | None:
        """A cell's level of a factor, with its variables. A branch that it never takes is at no level."""
        name = cell.level(factor)
        if name is None:
            return None
        value = self.context(cell.model, cell.factors)[factor]
        if isinstance(value, list):
            return DrawnList(name, value)
        return Level(name, value if isinstance(value, dict) else getattr(value, "variables", {}))
