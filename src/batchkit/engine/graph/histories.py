"""The messages of a request. History is rebuilt here, so that the store holds each message once."""

from collections.abc import Collection
from dataclasses import asdict
from functools import partial
from typing import NamedTuple

from batchkit.domain.calls.kinds import KINDS
from batchkit.domain.messages import Message, Speaker
from batchkit.engine.graph.continuing import continued
from batchkit.engine.graph.pasts import Past, Pasts
from batchkit.engine.graph.quotes import quoted_ids, quotes_of
from batchkit.expr.templates import TemplateMistake
from batchkit.grid.compile.graph import MESSAGE_OVERHEAD, size_of
from batchkit.jsonio import dumps
from batchkit.store import calls, ids
from batchkit.store.calls import StoredNode
from batchkit.store.exchanges import TOOL_STEP, Exchanges
from batchkit.store.transaction import Tx

_message = partial(tuple.__new__, Message)  # Three times as quick as the constructor.


class History(NamedTuple):
    """What a request says, and how large that is."""

    system: str
    messages: list[Message]
    prompt_bytes: int  # Of all but the model's own replies.
    reply_tokens: int = 0
    cached_tokens: int = 0  # What the request before it left in the provider's cache.
    # Messages before `messages` that are written already. A call that nothing continues keeps its parent's turn out of
    # them, since a probe puts its cache mark there.
    earlier: bytes = b""


def _size(messages: list[Message]) -> int:
    """The bytes of some messages, with what a provider may add around each."""
    return sum(len(dumps(message.parts, default=list)) + MESSAGE_OVERHEAD for message in messages)


class Histories:
    """Writes the messages of some calls, from what it reads in bulk.

    With `pasts`, the turns before a parent are not read if they are there, and each call's own past is left there.
    """

    def __init__(self, tx: Tx, call_ids: Collection[int], pasts: Pasts | None = None) -> None:
        self._pasts = pasts
        nodes = calls.nodes_by_id(tx, {ids.node_of(call_id) for call_id in call_ids})
        node_of = {call_id: nodes[ids.node_of(call_id)] for call_id in call_ids}
        parents = {call_id: ids.beside(call_id, node.parent_id) for call_id, node in node_of.items() if node.parent_id}
        recalled = pasts.take(parents.values()) if pasts else {}
        self._parents_pasts = {call_id: recalled[parent] for call_id, parent in parents.items() if parent in recalled}
        in_full = parents.keys() - self._parents_pasts.keys()
        alone = node_of | {parent: past.node for parent, past in recalled.items()}
        self.exchanges = Exchanges(tx, in_full, history=True, native=True, alone=alone)
        self._quoted = self._read_quotes(tx, call_ids)
        self._openings: dict[int, tuple[list[Message], int]] = {}  # By prompt.

    def _read_quotes(self, tx: Tx, call_ids: Collection[int]) -> Exchanges:
        """The calls from which questions are written. What a turn quotes is in its stored text already."""
        quoted: set[int] = set()
        asking = {}
        for call_id in call_ids:
            node = self.exchanges.nodes[ids.node_of(call_id)]
            if node.quotes and not KINDS[node.kind].sends_history:
                quoted.update(quoted_ids(call_id, node))
                asking[node.kind, node.prompt_id] = node
        specs = [self.exchanges.prompts.spec(node) for node in asking.values()]
        return Exchanges(tx, quoted, history=any(spec.reads_history for spec in specs))

    def of(self, call_id: int, native_shapes: Collection[int]) -> History:
        """A call's messages. Replies to `native_shapes` are replayed in their own form. Raises TemplateMistake."""
        node = self.exchanges.nodes[ids.node_of(call_id)]
        if KINDS[node.kind].sends_history:
            return self._conversation(call_id, node, native_shapes)
        spec = self.exchanges.prompts.spec(node)
        quotes = quotes_of(call_id, node, self._quoted)
        if spec.makes_user_text:
            question = spec.question_of(self.exchanges[call_id].user, quotes)
        else:
            question = spec.question(quotes)
        messages = list(question.messages)
        size = size_of(question.system) + sum(size_of(message.text) + MESSAGE_OVERHEAD for message in messages)
        return History(question.system, messages, size)

    def at_first(self, call_id: int) -> History:
        """The messages of a call's first request, whatever replies it has had since."""
        own_steps = self.exchanges.steps.pop(call_id, None)
        try:
            return self.of(call_id, ())
        finally:
            if own_steps:
                self.exchanges.steps[call_id] = own_steps

    def _conversation(self, call_id: int, own: StoredNode, native_shapes: Collection[int]) -> History:
        """A conversation up to this call. Its loop, over each earlier turn of each call, is the engine's hottest."""
        if past := self._parents_pasts.get(call_id):
            parent, written, prompt_bytes, reply_tokens, cached_tokens = past
            path = [parent, own]
        else:
            written, prompt_bytes, reply_tokens, cached_tokens = b"", 0, 0, 0
            path = self.exchanges.path(own.id)
        messages: list[Message] = []
        imported: list[Message] = []
        replicate, steps_of, openings = ids.replicate_of(call_id), self.exchanges.steps, self._openings
        assistant, pasts = Speaker.ASSISTANT, self._pasts
        for node in path:
            earlier = node.id * ids.REPLICATES + replicate
            steps = steps_of.get(earlier, ())
            if not steps and earlier != call_id:  # It was skipped.
                continue
            if earlier == call_id and own.later_turns and not imported and pasts and pasts.has_room:
                written, messages = pasts.written(written, messages), []
                pasts.keep(call_id, Past(own, written, prompt_bytes, reply_tokens, cached_tokens))
            if node.detailed and (turn := self.exchanges.imported(node)):
                imported += turn.messages
                continue
            opening, size = openings.get(node.prompt_id) or self._opening(earlier)
            messages += opening
            prompt_bytes += size
            for step in steps:
                tool_calls = step.tool_calls if step.finish == TOOL_STEP else ()
                native = step.native if node.shape_id in native_shapes else None
                messages.append(_message((assistant, (step.text, *tool_calls) if tool_calls else (step.text,), native)))
                prompt_bytes += MESSAGE_OVERHEAD
                reply_tokens += step.tokens
                if node.shape_id:
                    cached_tokens = step.cached
                if tool_calls:
                    results = tuple(self.exchanges.tool_results(node, step))
                    if len(results) < len(tool_calls):
                        raise TemplateMistake("a tool call in its history has no result")
                    messages.append(Message(Speaker.TOOL, results))
                    prompt_bytes += sum(size_of(result.text) + MESSAGE_OVERHEAD for result in results)
        preamble = self.exchanges.preamble(own)
        if imported:
            tools = [tool.name for tool in preamble.tools]
            size_before, messages = _size(messages), continued(imported, messages, tools)
            prompt_bytes += _size(messages) - size_before
        prompt_bytes += size_of(preamble.text)
        return History(preamble.text, messages, prompt_bytes, reply_tokens, cached_tokens, written)

    def _opening(self, call_id: int) -> tuple[list[Message], int]:
        """What comes before a turn's reply, and its size. A plain text serves every call that has its prompt."""
        node, user, *_ = self.exchanges[call_id]
        messages, size = [Message.of_text(Speaker.USER, user)], size_of(user) + MESSAGE_OVERHEAD
        scripted = self.exchanges.scripted_tool_call(node)
        if scripted:
            result = scripted.in_turn(node.turn)
            messages += [Message(Speaker.ASSISTANT, (result.call,)), Message(Speaker.TOOL, (result,))]
            size += len(dumps(asdict(scripted))) + 2 * MESSAGE_OVERHEAD
        if not (scripted or self.exchanges.has_rendered_user(node)):
            self._openings[node.prompt_id] = messages, size
        return messages, size
