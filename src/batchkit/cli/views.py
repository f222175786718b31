"""Plans and statuses, laid out for a terminal."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from rich.console import Group, RenderableType
from rich.text import Text

from batchkit.cli.terminal import ROLE_STYLES, moment, plain, table
from batchkit.domain.status import Status, activity_words
from batchkit.jsonio import Json, dumps
from batchkit.units import counted, duration, usd

if TYPE_CHECKING:
    from batchkit import Plan
    from batchkit.api import CheckPlan
    from batchkit.engine.packs.takeover import Takeover

SIMULATED = "SIMULATED: the replies are made up, and nothing is billed."
_SHOWN_BATCHES = 12
_STATE_STYLES = {"done": "bold green", "running": "bold cyan"}


def plan(planned: "Plan", *, example: bool) -> Group:
    return Group(*_plan(planned), *([*_example(planned.example), *_requests(planned)] if example else ()))


def trial_plan(plan: "Plan") -> Group:
    cost = f"{counted(plan.new_calls, 'new call')}, expected {usd(plan.expected_usd)}, worst case {usd(plan.worst_usd)}"
    lines = [plain(f"A trial on {counted(plan.conversations, 'conversation')} of {plan.study}: {cost}", "bold")]
    if plan.simulated:
        lines.append(plain(SIMULATED, "yellow"))
    return Group(*lines, *addresses(plan), *(plain(note, "yellow") for note in plan.notes), *risks(plan))


def _plan(plan: "Plan") -> Iterator[RenderableType]:
    yield plain(f"{plan.study}, revision {plan.revision}" + (" (a pilot)" if plan.pilot else ""), "bold")
    if plan.simulated:
        yield plain(SIMULATED, "yellow")
    span = ""
    if plan.calls_min < plan.calls_max:
        span = f" (from {plan.calls_min:,} to {plan.calls_max:,}, depending on the replies)"
    sizes = (counted(plan.cells, "cell"), counted(plan.conversations, "conversation"), counted(plan.calls, "call"))
    yield plain(f"{', '.join(sizes)}{span}, in {counted(plan.rounds, 'round')}")
    if len(plan.calls_by_kind) > 1:
        yield plain(", ".join(counted(count, f"{kind} call") for kind, count in plan.calls_by_kind.items()))
    yield ""
    rows = [
        (
            m.model + (" (live)" if m.live else ""),
            f"{m.calls:,}",
            f"{m.new_calls:,}",
            ", ".join(map(str, m.caps)) or "-",
            usd(m.expected_usd),
            usd(m.worst_usd),
        )
        for m in plan.models
    ]
    yield table(("Model", "Calls", "New", "Output cap", "Expected", "Worst case"), rows)
    yield ""
    if plan.stored_calls or plan.in_flight_calls:
        flying = f", and {plan.in_flight_calls:,} in flight" if plan.in_flight_calls else ""
        yield plain(f"Kept: {counted(plan.stored_calls, 'stored call')} ({usd(plan.stored_usd)}){flying}")
    if plan.abandoned_calls:
        yield plain(
            f"Abandoned: {counted(plan.abandoned_calls, 'call')} already bought ({usd(plan.abandoned_usd)})", "yellow"
        )
    yield plain(
        f"New: {counted(plan.new_calls, 'call')}, expected {usd(plan.expected_usd)}, worst case {usd(plan.worst_usd)}"
    )
    if plan.preflight_calls:
        first_tries = counted(plan.preflight_calls, "call goes", "calls go")
        yield plain(f"Of these, {first_tries} live at the standard price, as a first try of a model's parameters")
    if plan.new_calls and plan.calls_min < plan.calls and plan.expected_min_usd is not None:
        yield plain(f"If each loop ends after one pass and no `when` holds: expected {usd(plan.expected_min_usd)}")
    yield from map(plain, _waits(plan))
    yield from _budget(plan)
    yield from addresses(plan)
    for note in plan.notes:
        yield plain(note, "yellow")
    yield from risks(plan)


def _budget(plan: "Plan") -> Iterator[Text]:
    if plan.budget_usd is None:
        yield plain("Budget: none")
    elif plan.budget_hard:
        yield plain(f"Budget: {usd(plan.budget_usd)}")
    else:
        overrun = f"If replies run to their caps, it could be passed by at most {usd(plan.overrun_usd)}"
        yield plain(f"Budget: {usd(plan.budget_usd)}, soft. {overrun}")
    if plan.full_speed_usd is None:
        return
    remedies = f"a budget of {usd(plan.full_speed_usd)}"
    if plan.full_speed_max_tokens:
        remedies += f", or `max_tokens: {plan.full_speed_max_tokens}` on every turn, which cuts longer replies"
    yield plain(slowdown(plan), "bold yellow" if plan.is_slowed else "")
    yield plain(f"Full speed takes {remedies}.")
    if plan.budget_hard and plan.is_slowed:
        yield plain(f"A soft budget is far quicker, but may be passed: `--budget {plan.budget_usd:g} --soft`.")


def slowdown(plan: "Plan") -> str:
    return f"This budget turns {counted(plan.waits_without_budget, 'wait')} into about {plan.waits:,}."


def addresses(plan: "Plan | CheckPlan | Takeover") -> Iterator[Text]:
    for address in plan.addresses:
        yield plain(f"{address.provider}: {address.variable or 'no key'} is sent to {address.url}")


def risks(plan: "Plan | Takeover") -> Iterator[Text]:
    for risk in plan.needs_trust:
        yield plain(f"{risk} This needs your trust.", "bold red")
    if plan.runs_elsewhere:
        yield plain(plan.runs_elsewhere, "bold red")


def _waits(plan: "Plan") -> Iterator[str]:
    if plan.waits:
        fewest = f"from {plan.waits_min:,} to " if plan.waits_min < plan.waits else ""
        order = ", one after another" if plan.waits > 1 else ""
        yield f"Waits: {fewest}{counted(plan.waits, 'batch', 'batches')}{order}"
    if plan.waits_max > plan.waits:
        yield f"If every turn uses all its rounds of tool calls: {counted(plan.waits_max, 'wait')}"
    if live := plan.live_actors:
        cost = "an unknown amount" if live.added_usd is None else f"up to about {usd(live.added_usd)}"
        yield f"With `batch: false` on the actors: at most {counted(live.waits, 'wait')}, for {cost} more"


def _settings(params: Json | None) -> str:
    return ", ".join(f"{name} {value}" for name, value in (params or {}).items())


def _actor(actor: Json) -> Iterator[RenderableType]:
    yield plain(f"\nThe actor {actor['name']} is sent: {actor['model']}, {_settings(actor['params'])}", "bold")
    if actor["system"]:
        yield _said("system", actor["system"])
    yield _said("user", actor["opening"])
    yield plain("Then the conversation so far, with the roles swapped.", "dim")


def _said(role: str, text: str, remark: str = "") -> Text:
    label = plain(role.capitalize(), ROLE_STYLES.get(role, "bold magenta"))
    aside = plain(f" ({remark})" if remark else "", "dim")
    # It is never wrapped, so that every line break in it is one that is sent.
    return Text.assemble(label, aside, ": ", plain(text), no_wrap=True, overflow="ignore")


def _levels(conversation: Json) -> str:
    return ", ".join([conversation["model"], *(f"{name} = {level}" for name, level in conversation["factors"].items())])


def _example(example: Json) -> Iterator[RenderableType]:
    yield plain(f"\nOne conversation as it will be sent: {_levels(example)}", "bold")
    if example["system"]:
        yield _said("system", example["system"])
    if example["tools"]:
        yield _said("tools", ", ".join(example["tools"]), "each round of calls adds a wait")
    for turn in example["turns"]:
        remarks = [f"by {turn['actor']['name']}"] if turn["actor"] else []
        remarks += [f"when {turn['when']}"] if turn["when"] else []
        yield _said("user", turn["user"], ", ".join(remarks))
        if turn["call"]:
            yield _said("tool call", f"{turn['call']['name']}({turn['call']['arguments']})")
            yield _said("tool result", turn["call"]["result"])
        if turn["schema"]:
            yield _said("schema", dumps(turn["schema"]).decode())
        reply = turn["assistant"] or f"{turn['prefill'] or ''}..."
        origin = "imported" if turn["imported"] else _settings(turn["params"]) or "scripted"
        yield _said("assistant", reply, origin)
    if example["further_turns"]:
        yield plain(f"Loops may add {counted(example['further_turns'], 'more turn')}.", "dim")
    actors = [turn["actor"] for turn in example["turns"] if turn["actor"]]
    for index, actor in enumerate(actors):
        if actor not in actors[:index]:
            yield from _actor(actor)


def _requests(plan: "Plan") -> Iterator[RenderableType]:
    for request in plan.requests:
        settings = [request.model, *(f"{name} {value}" for name, value in request.params.items())]
        if request.probabilities:
            settings.append("with probabilities")
        after = ", after the conversation so far" if request.kind == "probe" else ""
        yield plain(f"\nThe {request.kind} {request.name} is sent{after}: {', '.join(settings)}", "bold")
        if request.system:
            yield _said("system", request.system)
        yield _said("user", request.user)
        if request.schema:
            yield _said("schema", dumps(request.schema).decode())


def spend(status: Status) -> str:
    if status["cost_usd"] is None:
        replies = counted(status["unpriced_replies"], "reply", "replies")
        return f"cost unknown: at least {usd(status['known_cost_usd'])}, and {replies} with no price or usage"
    budget = "" if status["budget_usd"] is None else f" of {usd(status['budget_usd'])}"
    return f"{usd(status['cost_usd'])}{budget} spent" + ("" if status["budget_hard"] else " (a soft budget)")


def headline(status: Status) -> Text:
    calls = status["calls"]
    others = "".join(f", {calls[name]:,} {name}" for name in ("failed", "blocked", "stopped") if calls[name])
    return Text.assemble(
        plain(status["study"] + (" (pilot)" if status["pilot"] else ""), "bold"),
        " ",
        plain(activity_words(status), _STATE_STYLES.get(status["activity"], "bold yellow")),
        f": {calls['done']:,} of {counted(calls['total'], 'call')}{others}; {spend(status)}",
    )


def status_line(status: Status) -> Text:
    """A study in one line, which points to its own status where that has more to say."""
    line = headline(status)
    if status["warnings"] or status["waiting_for"]:
        what = counted(len(status["warnings"]), "warning") if status["warnings"] else "waiting"
        line.append_text(plain(f" ({what}: see `batchkit status {status['study']}`)", "yellow"))
    return line


def status(report: Status) -> Group:
    return Group(*_status(report))


def _status(status: Status) -> Iterator[RenderableType]:
    for warning in status["warnings"]:
        yield plain(warning, "bold yellow")
    yield headline(status)
    if status["simulated"]:
        yield plain(SIMULATED, "yellow")
    yield ""
    rows = [
        (
            model["model"] + (" (paused)" if model["paused"] else ""),
            *(
                f"{each['done']:,}/{each['total']:,}" if each["total"] else "-"
                for each in (model["turns"], model["calls"])
            ),
            model["batches"],
            model["batches_in_flight"],
            usd(model["cost_usd"]),
        )
        for model in status["models"]
    ]
    yield table(("Model", "Turns", "All calls", "Batches", "In flight", "Spent"), rows)
    yield ""
    if batches := sorted(status["batches"], key=lambda batch: not batch["overdue"]):
        shown = [
            (
                b["id"],
                b["model"],
                b["provider_id"] or "",
                b["state"] + (", overdue" if b["overdue"] else ""),
                b["calls"],
                "" if b["finished"] is None else b["finished"],
                duration(b["age_seconds"]),
                moment(b["polled_at"]) if b["polled_at"] else "",
            )
            for b in batches[:_SHOWN_BATCHES]
        ]
        headings = ("Batch", "Model", "At the provider", "State", "Calls", "Finished", "Age", "Last poll")
        yield table(headings, shown, left=4)
        yield plain(f"and {len(batches) - _SHOWN_BATCHES} more\n" if len(batches) > _SHOWN_BATCHES else "")
    yield from map(plain, _outlook(status))
    for stop in status["stops"]:
        yield plain(f"{counted(stop['conversations'], 'conversation')} stopped: {stop['cause']}", "yellow")
    for failure in status["failures"]:
        yield plain(
            f"{counted(failure['calls'], 'call')} to {failure['model'] or 'the script'} failed: {failure['error']}",
            "red",
        )
    if status["failures"] and status["state"] != "running":
        yield plain(f"`batchkit retry {status['study']}` gives them a new start.")
    for reason in status["waiting_for"]:
        yield plain(reason, "yellow")


def _outlook(status: Status) -> Iterator[str]:
    if status["state"] != "done" and status["projected_usd"] is not None:
        yield f"Projected total: {usd(status['projected_usd'])}"
    if status["finish_at"]:
        deadline = f" (deadline {moment(status['deadline_at'])})" if status["deadline_at"] else ""
        yield f"Expected to finish: {moment(status['finish_at'])}{deadline}"
    if status["uncertain_usd"]:
        yield f"Up to {usd(status['uncertain_usd'])} more may have been billed, for calls with no known cost."
    names = {"sharing": "shared turns"}
    if saved := [f"{usd(amount)} by {names.get(way, way)}" for way, amount in status["saved_usd"].items() if amount]:
        yield f"Saved: {', '.join(saved)}"
