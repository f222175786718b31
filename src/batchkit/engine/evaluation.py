"""The step that works things out from stored replies: conditions, texts, tool results, and unreadable verdicts.

Users' rules run here, after the reply is committed and outside any transaction. One that fails or hangs fails only the
calls that need it.
"""

import logging
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from batchkit.domain.calls.gate import Gate
from batchkit.domain.calls.judge import Judge
from batchkit.domain.calls.quotes import Quote
from batchkit.domain.calls.sides import NothingSaid
from batchkit.domain.calls.spec import CallSpec
from batchkit.domain.calls.verdicts import VerdictForm
from batchkit.domain.states import CallState
from batchkit.engine import tool_results, waking
from batchkit.engine.graph import advance, reuse
from batchkit.engine.graph.quotes import quoted_ids, quotes_of
from batchkit.engine.job import Job, Next
from batchkit.expr.templates import MissingValue, TemplateMistake
from batchkit.grid.compile.graph import size_of
from batchkit.measures.verdicts import is_readable, read_verdicts
from batchkit.store import calls, ids, loops, replies, revisions, studies, transitions
from batchkit.store.calls import Unevaluated
from batchkit.store.exchanges import TOOL_STEP, Exchange, Exchanges
from batchkit.store.prompts import Prompts
from batchkit.store.replies import NewReply, NewToolResult
from batchkit.store.transaction import Tx
from batchkit.usercode.files import Code
from batchkit.usercode.limits import RuleError

log = logging.getLogger(__name__)
_CHUNK = 2_500
_COMMIT_SECONDS = 2  # With a slow rule, what has been worked out so far goes on after this long.
_STEP_SECONDS = 60  # The step ends after this long, so that others get the worker.


@dataclass(frozen=True, slots=True)
class _Decision:
    call: Unevaluated
    state: str
    error: str | None = None
    user: str | None = None  # The user's text, if it was made from replies and is not stored yet.
    assistant: str | None = None  # A scripted reply.
    user_is_cut: bool = False
    ask_again: bool = False
    opens_pass: bool = False
    may_be_stored: bool = False  # It replaces a call of an earlier revision.
    may_be_shared: bool = False  # It is a verdict under a `when`, which another arm may want too.
    results: Sequence[NewToolResult] = ()


def evaluate(job: Job) -> Next:
    began = time.monotonic()
    while True:
        with job.store.read() as tx:
            job.study = studies.get(tx, job.study.id)
            files = revisions.code(tx, job.study.id)
            due = calls.to_evaluate(tx, job.study.id, _CHUNK)
            exchanges, states = _load(tx, due)
        if due and not job.runtime.trusts(job.study, files):
            return Next(job.now() + job.runtime.poll_seconds(job.study), stuck=True, for_another_process=True)
        code = Code(files, job.runtime.settings.function_seconds)
        decisions = _decide_some(job, due, exchanges, states, code)
        slow = len(decisions) < len(due)
        with job.write() as tx:
            _apply(tx, decisions)
            more = bool(calls.to_evaluate(tx, job.study.id, 1))
            if slow or not more:
                waking.wake_study(tx, job.study.id)
        if not more:
            return Next()
        job.abandon_if_stopping()
        if time.monotonic() - began > _STEP_SECONDS:
            return Next(job.now())


def _load(tx: Tx, due: Sequence[Unevaluated]) -> tuple[Exchanges, dict[int, CallState]]:
    """These calls and those that they quote, and the state of each."""
    nodes = calls.nodes_by_id(tx, {ids.node_of(call.id) for call in due})
    wanted = {call.id for call in due}
    for call in due:
        wanted.update(quoted_ids(call.id, nodes[ids.node_of(call.id)]))
    rendered = [nodes[node_id] for node_id in {ids.node_of(call.id) for call in due if call.state == "rendering"}]
    prompts = Prompts(tx, rendered)
    history = any(prompts.spec(node).reads_history or prompts.preamble(node).runs_python for node in rendered)
    return Exchanges(tx, wanted, history=history), loops.states(tx, wanted)


def _decide_some(
    job: Job, due: Sequence[Unevaluated], exchanges: Exchanges, states: Mapping[int, CallState], code: Code
) -> list[_Decision]:
    decisions = []
    until = time.monotonic() + _COMMIT_SECONDS
    for call in due:
        own = exchanges[call.id]
        quotes = quotes_of(call.id, own.node, exchanges, states, code)
        decide = _read_verdict if call.state == "reading" else _render
        try:
            if own.steps and own.finish == TOOL_STEP:
                results, problem = tool_results.answer(call.id, exchanges, code, job.study.execution.tool_result_bytes)
                state, replaces = "failed" if problem else "ready", bool(own.node.replaced_id) and not problem
                decisions.append(_Decision(call, state, problem, may_be_stored=replaces, results=results))
            else:
                decisions.append(decide(call, exchanges.prompts.spec(own.node), own, quotes))
        except Exception as error:  # A fault of batchkit's own, on one odd reply, must not stop the study either.
            log.exception("Call %s could not be evaluated.", ids.shown(call.id))
            answered = call.state == "reading"
            decisions.append(_Decision(call, "done" if answered else "failed", f"It cannot be evaluated: {error!r}"))
        if time.monotonic() > until or job.runtime.stopping.is_set():
            break
    return decisions


def _render(call: Unevaluated, spec: CallSpec, own: Exchange, quotes: Sequence[Quote]) -> _Decision:
    what = "turn" if spec.sends_history else spec.kind
    try:
        texts = spec.render(quotes)
    except NothingSaid as error:
        return _Decision(call, "stopped", str(error))
    except MissingValue as error:
        return _Decision(call, "stopped", f"The {what}'s text reads something that has no value: {error}")
    except TemplateMistake as error:
        return _Decision(call, "failed", f"The {what} cannot be rendered: {error}")
    except RuleError as error:
        return _Decision(call, "failed", str(error))
    if texts is None:
        return _Decision(call, "skipped")
    if isinstance(spec, Gate):
        return _Decision(call, "done", opens_pass=True)
    user = None if texts.user == own.user else texts.user  # A retried call has its text already.
    if texts.assistant is not None:
        return _Decision(call, "done", user=user, assistant=texts.assistant, user_is_cut=texts.user_is_cut)
    stored = bool(own.node.replaced_id)
    shared = isinstance(spec, Judge) and spec.when is not None
    return _Decision(
        call, "ready", user=user, user_is_cut=texts.user_is_cut, may_be_stored=stored, may_be_shared=shared
    )


def _read_verdict(call: Unevaluated, spec: CallSpec, own: Exchange, quotes: Sequence[Quote]) -> _Decision:
    def reads_verdict(form: VerdictForm, judged: str) -> bool:
        return is_readable(read_verdicts(form, own, judged))

    if spec.accepts(quotes, reads_verdict):
        return _Decision(call, "done")
    return _Decision(call, "ready", ask_again=True)


def _apply(tx: Tx, decisions: Sequence[_Decision]) -> None:
    progress = calls.progress(tx, [decision.call.id for decision in decisions])
    results: list[NewToolResult] = []
    moves: dict[tuple[str, str, int, str | None], list[int]] = defaultdict(list)
    user_texts, scripted, settled, open_gates, maybe_stored = {}, [], [], [], []
    for decision in decisions:
        call = decision.call
        if (progress[call.id].state, progress[call.id].step) != (call.state, call.step):  # A late reply has come.
            continue
        results += decision.results
        if decision.user is not None:
            user_texts[call.id] = decision.user
        if decision.assistant is not None:
            scripted.append(NewReply(call.id, 0, None, "scripted", decision.assistant, size_of(decision.assistant)))
        step = call.step + 1 if decision.ask_again else call.step
        moves[call.state, decision.state, step, decision.error].append(call.id)
        if decision.may_be_stored:
            maybe_stored.append(call.id)
        elif decision.opens_pass:
            open_gates.append(call.id)
        elif decision.state != "ready":
            settled.append(call.id)
    replies.add_user_texts(tx, user_texts, cut={decision.call.id for decision in decisions if decision.user_is_cut})
    replies.add(tx, scripted)
    replies.add_tool_results(tx, results)
    for (old, new, step, error), moved in moves.items():
        transitions.evaluated(tx, moved, CallState(old), CallState(new), step, error)
    settled += reuse.take_earlier_replies(tx, maybe_stored)
    settled += reuse.take_other_arms_verdicts(tx, [each.call.id for each in decisions if each.may_be_shared])
    advance.advance(tx, loops.open_passes(tx, open_gates))
    advance.after(tx, settled)
    with_replies = [call for call in progress.values() if call.step or call.state is CallState.READING]
    reuse.wake_successors(tx, [call.id for call in with_replies if not call.wanted])
