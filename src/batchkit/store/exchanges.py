"""What was said in a call: the user's text, and each step of the reply."""

from collections.abc import Collection, Mapping
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Executable, null, select

from batchkit.domain.calls.imported import ImportedContext
from batchkit.domain.calls.kinds import KINDS
from batchkit.domain.calls.preamble import Preamble
from batchkit.domain.calls.sides import Acted
from batchkit.domain.calls.turn import ScriptedToolCall, Turn
from batchkit.domain.messages import Message, Part, Reasoning, Speaker, ToolCall, ToolResult, as_chat
from batchkit.jsonio import Json, loads
from batchkit.store import calls, ids
from batchkit.store.calls import StoredNode
from batchkit.store.columns import ESCAPE, unescaped
from batchkit.store.prompts import Prompts
from batchkit.store.tables import renders, replies, tool_results
from batchkit.store.transaction import Among, Tx

TOOL_STEP = "tool"  # The finish of a step whose tool calls were answered, and that the turn went on from.


class ReplyStep(NamedTuple):
    """The reply to one request of a call. A call takes several to use tools, or to get a readable verdict."""

    call_id: int
    step: int
    finish: str
    tokens: int  # The most that sending it back can count as input.
    cached: int  # The tokens of its prompt that it left in the provider's cache.
    detail: Json | None  # Read it through the properties below.
    text: str
    native: bytes | None

    @property
    def tool_calls(self) -> tuple[ToolCall, ...]:
        return tuple(ToolCall(*call) for call in self.detail.get("tool_calls", ())) if self.detail else ()

    @property
    def reasoning(self) -> str | None:
        return self.detail.get("reasoning") if self.detail else None

    @property
    def reasoning_is_summary(self) -> bool:
        return bool(self.detail and self.detail.get("reasoning_is_summary"))

    @property
    def logprobs(self) -> list[tuple[str, float]] | None:
        return self.detail.get("logprobs") if self.detail else None

    @property
    def history_dropped(self) -> bool:
        """Whether its server seems to have left out the start of the conversation."""
        return bool(self.detail and self.detail.get("history_dropped"))


_reply_step = partial(tuple.__new__, ReplyStep)  # Three times as quick as the constructor.
_NULL = null()
_DETAIL = ReplyStep._fields.index("detail")


class Exchange(NamedTuple):
    """One call: its user's message, and the steps of its reply so far."""

    node: StoredNode
    user: str
    steps: list[ReplyStep]
    user_finish: str = "stop"  # `length` if an actor wrote the user's message, and reached its cap.

    @property
    def answered(self) -> bool:
        return bool(self.steps) and self.steps[-1].finish != TOOL_STEP

    @property
    def reply(self) -> str:
        """All that a turn said, around any tool calls; or a judge's last answer."""
        if len(self.steps) == 1 or not KINDS[self.node.kind].is_turn:
            return self.steps[-1].text
        return "\n\n".join(step.text for step in self.steps if step.text)

    @property
    def reasoning(self) -> str:
        return "\n\n".join(step.reasoning for step in self.steps if step.reasoning)

    @property
    def tool_calls(self) -> tuple[ToolCall, ...]:
        return tuple(call for step in self.steps for call in step.tool_calls)

    @property
    def finish(self) -> str:
        return self.steps[-1].finish

    @property
    def logprobs(self) -> list[tuple[str, float]] | None:
        return self.steps[-1].logprobs


class Exchanges:
    """Some calls, read in bulk; with `history`, also every turn before them. `native` adds what is replayed.

    `alone` has further calls, each with its node. They are read without their history.
    """

    def __init__(
        self,
        tx: Tx,
        call_ids: Collection[int],
        *,
        history: bool = False,
        native: bool = False,
        alone: Mapping[int, StoredNode] | None = None,
    ) -> None:
        alone = alone or {}
        node_ids = {ids.node_of(call_id) for call_id in call_ids}
        self.nodes = {node.id: node for node in alone.values()}
        self.nodes |= calls.with_ancestors(tx, node_ids) if history else calls.nodes_by_id(tx, node_ids)
        self.prompts = Prompts(tx, self.nodes.values())
        self._paths: dict[int, list[StoredNode]] = {}
        earlier = chain.from_iterable(map(self._calls_up_to, call_ids)) if history else ()
        call_ids = sorted({*earlier, *call_ids, *alone})  # In order, they are quicker to read.
        self.steps = _steps(tx, call_ids, native=native)
        self._tool_results = _tool_results(tx, self.steps)
        has_rendered = any(self.has_rendered_user(node) for node in self.nodes.values() if node.detailed)
        rendered = tx.about(_select_rendered, call_ids) if has_rendered else ()
        self._rendered = {call_id: unescaped(text) for call_id, text, _ in rendered}
        self._cut_users = {call_id for call_id, _, is_cut in rendered if is_cut}

    def __getitem__(self, call_id: int) -> Exchange:
        node = self.nodes[ids.node_of(call_id)]
        user = self._rendered.get(call_id) or self.prompts.text(node)
        return Exchange(node, user, self.steps.get(call_id, []), "length" if call_id in self._cut_users else "stop")

    def path(self, node_id: int) -> list[StoredNode]:
        """The nodes of a conversation, from its first to this one."""
        if node_id not in self._paths:
            path, stored = [], self.nodes
            node = stored.get(node_id)
            while node:
                path.append(node)
                node = stored.get(node.parent_id or 0)
            self._paths[node_id] = path[::-1]
        return self._paths[node_id]

    def _calls_up_to(self, call_id: int) -> list[int]:
        replicate = ids.replicate_of(call_id)
        return [node.id * ids.REPLICATES + replicate for node in self.path(ids.node_of(call_id))]

    def turns_up_to(self, call_id: int) -> list[int]:
        """The turns that took place, up to and with this call. Needs `history`."""
        answered = [self[earlier] for earlier in self._calls_up_to(call_id) if earlier in self.steps]
        return [each.steps[0].call_id for each in answered if issubclass(KINDS[each.node.kind], Turn)]

    def preamble(self, node: StoredNode) -> Preamble:
        return self.prompts.preamble(node)

    def has_rendered_user(self, node: StoredNode) -> bool:
        """Whether the node's user message is made from replies, and so is stored for each call."""
        return node.detailed and self.prompts.spec(node).makes_user_text

    def imported(self, node: StoredNode) -> ImportedContext | None:
        """The node's turn, if it comes from a transcripts file."""
        spec = self.prompts.spec(node) if node.detailed else None
        return spec if isinstance(spec, ImportedContext) else None

    def actor(self, node: StoredNode) -> str | None:
        """The name of the actor that writes the node's user message, if one does."""
        spec = self.prompts.spec(node) if node.detailed else None
        return spec.actor if isinstance(spec, Turn) else None

    def actor_call(self, call_id: int) -> int | None:
        """The call in which an actor writes this call's user message, if one does."""
        node = self.nodes[ids.node_of(call_id)]
        spec = self.prompts.spec(node) if node.detailed else None
        if isinstance(spec, Turn) and isinstance(spec.user, Acted) and node.quotes:
            return ids.beside(call_id, node.quotes[spec.user.position])
        return None

    def scripted_tool_call(self, node: StoredNode) -> ScriptedToolCall | None:
        spec = self.prompts.spec(node) if node.detailed else None
        return spec.tool_call if isinstance(spec, Turn) else None

    def tool_result(self, node: StoredNode, step: ReplyStep, call: ToolCall, position: int) -> str | None:
        """The answer to the tool call at this position of a step. None if it is still to be worked out."""
        stored = self._tool_results.get((step.call_id, step.step, position))
        return self.preamble(node).fixed_result(call) if stored is None else stored

    def tool_results(self, node: StoredNode, step: ReplyStep) -> tuple[ToolResult, ...]:
        """The answers so far to the tool calls of a step whose finish is TOOL_STEP."""
        answers = [(call, self.tool_result(node, step, call, at)) for at, call in enumerate(step.tool_calls)]
        return tuple(ToolResult(call, text) for call, text in answers if text is not None)

    def messages(self, call_id: int) -> list[Message]:
        """The messages of one call."""
        node, user, steps, _ = self[call_id]
        if imported := self.imported(node):
            return list(imported.messages)
        messages = [Message.of_text(Speaker.USER, user)]
        if scripted := self.scripted_tool_call(node):
            result = scripted.in_turn(node.turn)
            messages += [Message(Speaker.ASSISTANT, (result.call,)), Message(Speaker.TOOL, (result,))]
        for step in steps:
            results = self.tool_results(node, step) if step.finish == TOOL_STEP else ()
            parts: list[Part] = [Reasoning(step.reasoning, step.reasoning_is_summary)] if step.reasoning else []
            parts += [step.text, *(result.call for result in results)]
            messages.append(Message(Speaker.ASSISTANT, tuple(parts)))
            if results:
                messages.append(Message(Speaker.TOOL, results))
        return messages

    def conversation(self, call_id: int) -> list[Message]:
        """The system prompt, and the messages of every turn that took place up to this call. Needs `history`."""
        system = self.preamble(self[call_id].node).text
        messages = [Message.of_text(Speaker.SYSTEM, system)] if system else []
        for earlier in self._calls_up_to(call_id):
            if earlier in self.steps:
                messages += self.messages(earlier)
        return messages

    def chat(self, call_id: int, *, with_reasoning: bool = False) -> list[Json]:
        """The messages of one call, in the form that exports give."""
        return as_chat(self.messages(call_id), with_reasoning=with_reasoning)


def _steps(tx: Tx, call_ids: Collection[int], *, native: bool) -> dict[int, list[ReplyStep]]:
    by_call: dict[int, list[ReplyStep]] = {}
    # This runs for each earlier turn of each call that is sent.
    for row in tx.about(_select_native_steps if native else _select_steps, call_ids):
        step = _reply_step(row)
        if step.detail is not None or ESCAPE in step.text:
            step = step._replace(detail=row[_DETAIL] and loads(row[_DETAIL]), text=unescaped(step.text))
        if step.call_id in by_call:
            by_call[step.call_id].append(step)
        else:
            by_call[step.call_id] = [step]
    return by_call


def _select_steps(among: Among, native: ColumnElement[Any] = _NULL) -> Executable:
    columns = [native if name == "native" else replies.c[name] for name in ReplyStep._fields]
    return select(*columns).where(among(replies.c.call_id)).order_by(replies.c.call_id, replies.c.step)


def _select_native_steps(among: Among) -> Executable:
    return _select_steps(among, replies.c.native)


def _tool_results(tx: Tx, steps: Mapping[int, list[ReplyStep]]) -> dict[tuple[int, int, int], str]:
    """By call, step and position."""
    calling = [call_id for call_id, own in steps.items() if own[0].finish == TOOL_STEP]
    found = tx.all(select(tool_results).where(tx.among(tool_results.c.call_id, calling))) if calling else ()
    return {(call_id, step, position): text for call_id, step, position, text in found}


def _select_rendered(among: Among) -> Executable:
    return select(renders).where(among(renders.c.call_id))
