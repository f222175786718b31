"""Making the nodes of a probe."""

from dataclasses import replace
from functools import partial

from batchkit.domain.calls.probe import Probe
from batchkit.grid.compile.binding import Binder
from batchkit.grid.compile.graph import Place, Prompt
from batchkit.grid.compile.paths import PlannedTurn, ScriptPath
from batchkit.grid.compile.side_calls import OptionTargets, SideCalls
from batchkit.grid.compile.targets import Targets
from batchkit.grid.compile.variables import Context
from batchkit.grid.options import differ_at_once


class ProbeMaker:
    def __init__(self, binder: Binder, targets: Targets) -> None:
        self._binder, self._targets, self._probes = binder, targets, binder.design.grid.probes
        self._by_probability = {
            name for name, probe in self._probes.items() if probe.options and differ_at_once(probe.options)
        }
        self._latest: dict[str, Prompt[Probe]] = {}  # By probe, so that a text which recurs is hashed once.

    def places(
        self, name: str, path: ScriptPath, turn: PlannedTurn, side_calls: SideCalls, *, last: bool
    ) -> list[Place]:
        """A probe's samples after a turn. `last` says whether that is known to be the script's last."""
        probe, context = self._probes[name], path.context | turn.elements
        text = self._binder.renderer.text(probe.user, ("probes", name, "user"), context)
        if not text.strip():
            self._binder.mistakes.note(("probes", name, "user"), "`user` comes out empty")
        # A probe is skipped with its turn, unless it is to follow whichever turn comes last.
        as_last = last and "last" in probe.after and "each" not in probe.after
        may_be_skipped = not turn.node.is_sure_behind(None) and not as_last
        spec = Probe(text, 0 if may_be_skipped else None)
        if name not in self._latest or self._latest[name].spec != spec:
            self._latest[name] = Prompt(spec)
        prompt, blanks = self._latest[name], self._binder.blanks
        if blanks.factor:
            template = self._binder.mistakes.compiled(probe.user, ("probes", name, "user"))
            prompt = blanks.noted(prompt, [template], context, partial(self._refilled, name, spec))
        params = (("probes", name, "params"), probe.params)
        targets = OptionTargets(
            self._targets.subject(path.model, params, context, path.has_tools, name in self._by_probability),
            self._targets.subject(path.model, params, context, path.has_tools),
        )
        quotes = (turn.node,) if may_be_skipped else ()
        count = probe.samples if probe.options else 1
        nodes = side_calls.samples(prompt, targets, count, turn.node, quotes)
        if blanks.factor:
            blanks.note_samples(prompt, nodes)
        return [Place("probe", name, turn.node.turn, node, repeat=repeat) for repeat, node in enumerate(nodes, 1)]

    def _refilled(self, name: str, like: Probe, context: Context) -> Prompt[Probe] | None:
        text = self._binder.renderer.text(self._probes[name].user, ("probes", name, "user"), context)
        return Prompt(replace(like, user=text)) if text.strip() else None
