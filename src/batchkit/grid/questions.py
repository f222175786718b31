"""The calls that hang off conversations: probes, judges, embeddings and comparisons."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import permutations

from batchkit.grid import verdicts
from batchkit.grid.binding import Context
from batchkit.grid.check import JUDGED
from batchkit.grid.graph import Cell, Node, NodeKind, Place, Prompt, Target, digest
from batchkit.grid.measures import RULES, Comparison, Measure
from batchkit.grid.script import Path, Said, Script, named
from batchkit.grid.turns import Probe
from batchkit.providers.models import PROVIDERS


class Questions:
    def __init__(self, script: Script) -> None:
        self.script, self.binder, self.targets, self.grid = script, script.binder, script.targets, script.grid
        self.compared: set[str] = set()
        self._taken: set[bytes] = set()

    def cell(self, path: Path) -> Cell:
        places = [Place("turn", said.id, said.node.turn, said.node) for said in path.turns]
        self._taken = set()
        probed: dict[str, list[Said]] = {}
        for name, probe in self.grid.probes.items():
            if self.binder.holds(probe.when, ("probes", name, "when"), path.context):
                for said, nodes in self._probe(name, probe, path):
                    places += [Place("probe", name, said.node.turn, n, None, i) for i, n in enumerate(nodes, 1)]
                    probed.setdefault(name, []).append(said._replace(node=nodes[0]))
        for name, measure in self.grid.measures.items():
            if not self.binder.holds(measure.when, ("measures", name, "when"), path.context):
                continue
            if measure.kind in RULES:
                self.binder.rule(name, measure, path.context)  # So that its mistakes are found before money is spent.
            elif measure.judge or measure.embedding:
                generated = [said for said in path.turns if said.node.kind == "turn"]
                subjects = (probed.get(measure.of) or named(path.turns, measure.of)) if measure.of else generated
                places += self._judged(name, measure, path, subjects)
        self.script.spend(len(places) // 4, ("turns",))
        return Cell(path.model.label, path.factors, places)

    def _node(
        self, kind: NodeKind, prompt: Prompt, target: Target, parent: Node | None, quotes: tuple[Node, ...], repeat: int
    ) -> Node:
        """Arms that ask the same about a shared turn get the same node. Within one cell, no two are the same."""
        needs = (parent, *quotes) if parent else quotes
        key = digest(kind.encode(), prompt.key, target.key, repeat.to_bytes(4), *[need.key for need in needs])
        while key in self._taken:
            key = digest(b"twin", key)
        self._taken.add(key)
        if key not in self.script.nodes:
            self.script.spend(1, ("turns",))
            node = Node(key, kind, prompt, target, parent.preamble if parent else None, parent, quotes, needs[0].turn)
            if prompt.detail and "about" in prompt.detail:
                node.odds = quotes[0].odds
            self.script.nodes[key] = node
        return self.script.nodes[key]

    def _samples(
        self, kind: NodeKind, prompt: Prompt, targets: list[Target], count: int, parent: Node | None, *quotes: Node
    ) -> list[Node]:
        """One call where probabilities come back, and `count` where they do not. `targets` ask with and without."""
        asking, plain = targets
        if not asking.shape.logprobs:
            return [self._node(kind, prompt, plain, parent, quotes, repeat) for repeat in range(count)]
        nodes = [self._node(kind, prompt, asking, parent, quotes, 0)]
        if asking.route.provider not in PROVIDERS:  # Many servers silently leave them out.
            spare = Prompt(prompt.text, (prompt.detail or {}) | {"unless_logprobs": len(quotes)})
            for repeat in range(1, count):
                nodes.append(self._node(kind, spare, plain, parent, (*quotes, nodes[0]), repeat))
                nodes[-1].odds = "fallback"
        return nodes

    def _probe(self, name: str, probe: Probe, path: Path) -> Iterator[tuple[Said, list[Node]]]:
        chosen = {said.node for after in probe.after for said in named(path.turns, after)}
        own = (("probes", name, "params"), probe.params)
        tools = bool(path.preamble and path.preamble.detail)
        for said in path.turns:
            last = "last" in probe.after and said is path.turns[-1]
            if not (last or "each" in probe.after or said.node in chosen):
                continue
            context = path.context | said.elements
            text = self.binder.text(probe.user, ("probes", name, "user"), context)
            # A probe is skipped with its turn, unless it is to follow whichever turn comes last.
            quotes = () if said.node.odds == "sure" or (last and "each" not in probe.after) else (said.node,)
            prompt = Prompt(text, {"about": 0} if quotes else None)
            targets = [
                self.targets.subject(path.model, own, context, tools=tools, probabilities=wanted)
                for wanted in (probe.options is not None, False)
            ]
            yield (
                said,
                self._samples("probe", prompt, targets, probe.samples if probe.options else 1, said.node, *quotes),
            )

    def _judged(self, name: str, measure: Measure, path: Path, subjects: list[Said]) -> Iterator[Place]:
        where = ("measures", name, measure.kind)
        if embedding := measure.embedding:
            mask = self.binder.words(embedding.mask or [], (*where, "mask"), path.context)
            prompt = Prompt("", {"about": 0, "mask": sorted(mask), "placeholder": embedding.placeholder})
            target = self.targets.embedder(embedding.model, embedding.dimensions)
            for said in subjects:
                node = self._node("embedding", prompt, target, None, (said.node,), 0)
                yield Place("embedding", name, said.node.turn, node)
        if judge := measure.judge:
            form = verdicts.form(judge)
            own, schema = ((*where, "params"), judge.params), verdicts.schema(form)
            targets = [
                self.targets.judge(model, path.model, own, path.context, schema=schema) for model in judge.models
            ]
            prompts: dict[int, Prompt] = {}
            for said in subjects:
                scope = id(said.elements) if said.elements else 0
                if scope not in prompts:
                    bound = self.binder.bind(
                        judge.prompt, (*where, "prompt"), path.context | said.elements, later=JUDGED
                    )
                    prompts[scope] = Prompt("", {"about": 0, "judge": bound, "form": form})
                for model, target in zip(judge.models, targets, strict=True):
                    for repeat in range(judge.repeats):
                        node = self._node("judge", prompts[scope], target, None, (said.node,), repeat)
                        node.steps = verdicts.ASKS
                        yield Place("judge", name, said.node.turn, node, model.label, repeat + 1)

    def compare(self, conversations: list[tuple[Path, Cell]]) -> None:
        self._taken = set()
        for name, comparison in self.grid.comparisons.items():
            groups = defaultdict(list)
            for path, cell in conversations:
                levels = {"model": cell.model, **cell.factors}
                own = [levels.pop(factor, None) for factor in comparison.among]
                wanted = not comparison.levels or own[0] in comparison.levels
                when = ("comparisons", name, "when")
                if None not in own and wanted and self.binder.holds(comparison.when, when, path.context):
                    groups[frozenset(levels.items())].append((path, cell))
            for group in groups.values():
                if len(group) > 1:
                    self.compared.add(name)
                    self._pairs(name, comparison, group)

    def _pairs(self, name: str, comparison: Comparison, group: list[tuple[Path, Cell]]) -> None:
        subject = group[0][0].model
        context: Context = {key: value for key, value in group[0][0].context.items() if key not in comparison.among}
        own = (("comparisons", name, "params"), comparison.params)
        for wording, source in comparison.wordings.items():
            bound = self.binder.bind(source, ("comparisons", name, "prompt", wording), context, later=("a", "b"))
            prompt = Prompt("", {"compare": bound})
            for judge in comparison.judges:
                targets = [self.targets.judge(judge, subject, own, context, probabilities=p) for p in (True, False)]
                for (first, cell), (second, other) in permutations(group, 2):
                    ends = (first.turns[-1].node, second.turns[-1].node)
                    nodes = self._samples("comparison", prompt, targets, comparison.samples, None, *ends)
                    cell.places += [
                        Place("comparison", name, 0, node, judge.label, repeat, wording or None, other)
                        for repeat, node in enumerate(nodes, 1)
                    ]
