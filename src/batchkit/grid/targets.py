"""From a model and layers of parameters to what will be sent, refusing what is known not to work."""

from typing import Any

from pydantic import ValidationError

from batchkit.grid.binding import Binder, Context
from batchkit.grid.fields import PARAMS, Params
from batchkit.grid.graph import Target, digest
from batchkit.grid.source import Where
from batchkit.grid.subjects import Model
from batchkit.jsonio import Json, canonical
from batchkit.providers import formats, models
from batchkit.providers.types import Route, Shape

Layer = tuple[Where, Params]
VERDICT_CAP = 1024
# What the engine must control to cost, reserve and read a call.
_OURS = {
    "model", "messages", "input", "contents", "stream", "n", "candidateCount", "max_tokens", "max_completion_tokens",
    "max_output_tokens", "maxOutputTokens", "service_tier", "serviceTier", "speed", "background",
}  # fmt: skip


class Targets:
    def __init__(self, binder: Binder) -> None:
        self.binder, self.grid = binder, binder.design.grid
        self._made: dict[bytes, Target] = {}
        self._by_place: dict[tuple[Any, ...], Target] = {}
        self._subjects = {model.label: model for model in self.grid.models}
        self._index = {model.label: index for index, model in enumerate(self.grid.models)}
        self._prices: dict[str, Json] = {}
        for where, model in self._entries():
            given = model.price.model_dump(exclude_none=True) if model.price else None
            if given and self._prices.setdefault(self._id(model), given) != given:
                self.binder.note((*where, "price"), f"`{model.id}` already has another price")

    def _entries(self) -> list[tuple[Where, Model]]:
        entries: list[tuple[Where, Model]] = [(("models", i), model) for i, model in enumerate(self.grid.models)]
        for name, measure in self.grid.measures.items():
            asked = measure.judge.models if measure.judge else [measure.embedding.model] if measure.embedding else []
            entries += [(("measures", name), model) for model in asked]
        for name, comparison in self.grid.comparisons.items():
            entries += [(("comparisons", name), model) for model in comparison.judges]
        return entries

    def _id(self, model: Model) -> str:
        """A judge may be named by a subject's alias."""
        return self._subjects.get(model.id, model).id

    def subject(self, model: Model, own: Layer, context: Context, **form: Any) -> Target:
        """For a turn or a probe, which inherits the grid's and the model's parameters."""
        place = (model.label, own[0], *form.values())
        if target := self._by_place.get(place):
            return target
        layers = [*self._inherited(model), own]
        target = self._target(model.id, layers, context, **form)
        if not any(_templated(value) for _, params in layers for value in params.values()):
            self._by_place[place] = target
        return target

    def judge(self, judge: Model, subject: Model, own: Layer, context: Context, **form: Any) -> Target:
        """`self` inherits the subject's parameters, and other judges none."""
        inherited = self._inherited(subject) if judge.id == "self" else []
        layers = [*inherited, own, (own[0][:-1], judge.params)]
        return self._target(subject.id if judge.id == "self" else self._id(judge), layers, context, brief=True, **form)

    def embedder(self, model: Model, dimensions: int | None) -> Target:
        provider, _, name = model.id.partition("/")
        params: Json = {"dimensions": dimensions} if dimensions else {}
        params |= {"extra": model.params["extra"]} if "extra" in model.params else {}
        return self._interned(models.route(provider, name, params, embedding=True), Shape(0, params))

    def _inherited(self, model: Model) -> list[Layer]:
        return [(("params",), self.grid.params), (("models", self._index[model.label], "params"), model.params)]

    def _target(
        self,
        model_id: str,
        layers: list[Layer],
        context: Context,
        *,
        tools: bool = False,
        probabilities: bool = False,
        schema: Json | None = None,
        brief: bool = False,
    ) -> Target:
        provider, _, name = model_id.partition("/")
        params, origins = self._resolved(layers, context)
        for parameter, reason in models.objections(provider, name, params, tools=tools):
            remedy = f"Change it, or unset it for this model with `params: {{{parameter}: null}}`"
            self.binder.note((*origins.get(parameter, layers[-1][0]), model_id), f"{model_id} {reason}. {remedy}")
        cap = models.default_cap(provider, name, params)
        shape = Shape(
            cap=params.get("max_tokens")
            or (VERDICT_CAP if brief and not models.thinks(provider, name, params) else cap),
            params=params,
            schema=schema if models.has_structured_output(provider, name) else None,
            logprobs=probabilities and models.gives_logprobs(provider, name, params) is not False,
            tools=tools,
        )
        return self._interned(models.route(provider, name, params), shape)

    def _resolved(self, layers: list[Layer], context: Context) -> tuple[Json, dict[str, Where]]:
        params: Json = {}
        origins: dict[str, Where] = {}
        for where, layer in layers:
            params = formats.merged(params, dict(layer))
            origins |= {name: (*where, name) for name in layer}
        for name, value in params.items():
            if _templated(value):
                text = self.binder.text(value, origins[name], context)
                try:
                    params[name] = dict(PARAMS.validate_python({name: None if text in ("", "null") else text}))[name]
                except ValidationError as error:
                    self.binder.note(origins[name], f"`{name}` comes out as `{text}`: {error.errors()[0]['msg']}")
                    params[name] = None
        extra = params.get("extra") or {}
        for name in _OURS & {*extra, *(extra.get("generationConfig") or ())}:
            self.binder.note(origins["extra"], f"batchkit sets `{name}` itself, so it cannot go in `extra`")
        return {name: value for name, value in params.items() if value not in (None, {})}, origins

    def _interned(self, route: Route, shape: Shape) -> Target:
        whole = canonical([*route, shape])
        if whole not in self._made:
            endpoint = self.grid.endpoints.get(route.provider)
            self._made[whole] = Target(
                route,
                shape,
                # Only what the user chose: a default cap or another API is no reason to buy a call again.
                key=digest(canonical([route.provider, route.model, shape.params, shape.logprobs])),
                endpoint=endpoint.model_dump() if endpoint else None,
                price=self._prices.get(f"{route.provider}/{route.model}"),
            )
        return self._made[whole]


def _templated(value: object) -> bool:
    return isinstance(value, str) and "{{" in value
