"""Conversations as a person reads them."""

from collections.abc import Iterator

from batchkit.analysis import tables as exported
from batchkit.errors import InputError
from batchkit.jsonio import Json
from batchkit.store import calls, ids, studies, tables
from batchkit.store.conversations import Conversation, conversations
from batchkit.store.database import Store
from batchkit.store.exchanges import Exchanges
from batchkit.store.transaction import Row


def read(store: Store, study_id: int, revision: int | None, name: str | None, where: str | None) -> Iterator[Json]:
    cell_name, _, replicate = name.replace("\0", "").partition("-") if name else (None, "", "")
    with store.read() as tx:
        study = studies.get(tx, tables.studies, study_id)
        number = studies.revision(tx, study, revision).number
        found = False
        for chunk in conversations(
            tx, study_id, number, ["turn"], cell_name=cell_name, keep=lambda _, r: replicate in ("", str(r))
        ):
            said = exported.read(tx, chunk)
            states = {
                row.id: row for row in calls.columns(tx, [c.call(p) for c in chunk for p in c.places], "state", "error")
            }
            for conversation in chunk:
                found = True
                yield _transcript(conversation, said, states)
        if name and not found:
            raise InputError(f"{study.name} has no conversation `{name}`.")


def _transcript(conversation: Conversation, said: Exchanges, states: dict[int, Row]) -> Json:
    own = [states[conversation.call(place)] for place in conversation.places]
    held = next((call for call in own if call.state not in ("done", "silent", "skipped")), None)
    return {
        "conversation": conversation.name,
        "model": conversation.cell.model,
        "replicate": conversation.replicate,
        "factors": conversation.cell.factors,
        "state": "done"
        if held is None
        else held.state
        if held.state in ("failed", "stopped", "blocked")
        else "running",
        "error": held.error if held else None,
        "system": said.preamble(said[own[0].id].node).text,
        "turns": [
            {
                "turn": number,
                "id": place.name,
                "call": ids.shown(conversation.call(place)),
                "shared": place.shared,
                "finish": exchange.finish,
                "messages": said.chat(conversation.call(place)),
            }
            for number, place, exchange in exported.answered_turns(conversation, said)
        ],
    }
