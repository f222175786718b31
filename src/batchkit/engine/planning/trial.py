"""What a trial of a grid's new judges would buy."""

from collections.abc import Mapping
from dataclasses import replace

from batchkit.domain.calls.judge import Judge
from batchkit.domain.calls.probe import Probe
from batchkit.engine.planning.counting import CallCounter
from batchkit.engine.planning.proposal import Proposal, propose
from batchkit.errors import InputError
from batchkit.grid.compile import pilot
from batchkit.grid.compile.graph import in_chunks
from batchkit.grid.design import Design
from batchkit.store import lanes, studies, trials
from batchkit.store.transaction import Tx


def propose_trial(tx: Tx, design: Design, chosen: Mapping[str, int], *, simulate: bool) -> Proposal:
    """A proposal for these replicates, by cell name. It abandons nothing, and may buy only verdicts and probes."""
    measures = {name: measure for name, measure in design.grid.measures.items() if not measure.embedding}
    grid = design.grid.model_copy(update={"measures": measures, "comparisons": {}, "analyses": {}, "hypotheses": {}})
    offer = propose(tx, replace(design, grid=grid), simulate=simulate, budget=None, pilot=None)
    study = offer.study
    assert study
    require_finished(tx, study.id, offer.name)
    tried = pilot.of_cells(offer.design, offer.existing, chosen)
    offer = replace(offer, chosen=tried, changed=False, budget=study.budget)
    counter = CallCounter(tx, study.id)
    for block in in_chunks(offer.blocks()):
        counter.add(block)
    if any(group.new.calls and group.kind not in (Judge.kind, Probe.kind) for group in counter.groups):
        raise InputError(
            f"This grid's conversations are not those of {offer.name}, so there are no replies to try its judges on. "
            "Change only `measures`, or run a pilot of the grid with `batchkit submit --pilot N`."
        )
    _require_same_terms(tx, study.id, offer.name, counter)
    return offer


def _require_same_terms(tx: Tx, study_id: int, name: str, counter: CallCounter) -> None:
    """A study has one price and one address for each model, so a trial must leave those that it uses alone."""
    used = {count.lane_id for count in studies.counts(tx, study_id) if count.calls}
    given = {group.target.route: (group.target.price, group.target.endpoint) for group in counter.groups}
    for lane in lanes.of_study(tx, study_id):
        if lane.id in used and given.get(lane.route) not in (None, (lane.price, lane.endpoint)):
            raise InputError(
                f"This grid gives {lane.provider}/{lane.model} another price or endpoint than {name} has, and a trial "
                "would change it for the whole study. Submit that edit first."
            )


def require_finished(tx: Tx, study_id: int, name: str) -> None:
    if trials.study_is_unfinished(tx, study_id):
        raise InputError(f"{name} is not finished, and a trial would run all of it. First: batchkit resume {name}")
