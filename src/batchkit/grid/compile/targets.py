"""From a model and layers of parameters to what will be sent, refusing what is known not to work."""

from dataclasses import dataclass, field
from typing import Any, cast

from pydantic import ValidationError

from batchkit.domain.requests import Endpoint, GivenPrice, Route, Shape
from batchkit.grid.compile.binding import Binder, Context
from batchkit.grid.compile.graph import Target, digest
from batchkit.grid.loading.source import Where
from batchkit.grid.schema.fields import PARAMS, Params, templated
from batchkit.grid.schema.models import Model
from batchkit.jsonio import Json, canonical
from batchkit.providers import formats, registry
from batchkit.providers.hosts.host import Host
from batchkit.providers.models import HostedModel

Layer = tuple[Where, Params]
VERDICT_CAP = 1024
# What the engine must control to cost, reserve and read a call.
_SET_BY_ENGINE = {
    "model", "messages", "input", "contents", "stream", "n", "candidateCount", "max_tokens", "max_completion_tokens",
    "max_output_tokens", "maxOutputTokens", "service_tier", "serviceTier", "speed", "background",
}  # fmt: skip


@dataclass(slots=True)
class _Use:
    """A model at one place in the grid, with its layers of parameters merged."""

    model_id: str
    batch: bool | None
    where: Where
    params: Json
    origins: dict[str, Where]
    form: Json
    fixed: Target | None = None  # Where no parameter is a template.
    varied: "_Varied | None" = None  # Where one is.


@dataclass(slots=True)
class _Varied:
    """The targets of parameters that are templates. All uses with the same model and parameters share it."""

    by_texts: dict[bytes, Target] = field(default_factory=dict)  # By what the templates give.
    latest: tuple[Context, Target] | None = None  # The turns of a conversation mostly have one context.


class Targets:
    def __init__(self, binder: Binder) -> None:
        self.binder, self.grid = binder, binder.design.grid
        self._made: dict[bytes, Target] = {}
        self._uses: dict[tuple[Any, ...], _Use] = {}
        self._varying: dict[bytes, _Varied] = {}
        self._subjects = {model.label: model for model in self.grid.models}
        self._index = {model.label: index for index, model in enumerate(self.grid.models)}
        self._prices: dict[str, GivenPrice] = {}
        for where, model in self._entries():
            given = cast(GivenPrice, model.price.model_dump(exclude_none=True)) if model.price else None
            if given and self._prices.setdefault(self._id(model), given) != given:
                self.binder.mistakes.note((*where, "price"), f"`{model.id}` already has another price")
            provider = self._id(model).partition("/")[0]
            endpoint = self.grid.endpoints.get(provider)
            if model.batch and endpoint and not endpoint.batch:
                self.binder.mistakes.note(
                    (*where, "batch"), "set `batch: true` on the endpoint, if its server has batches"
                )
            elif model.batch and not endpoint and (host := registry.HOSTS.get(provider)) and not host.batches:
                self.binder.mistakes.note((*where, "batch"), f"calls to {provider} are always live; leave `batch` out")

    def _entries(self) -> list[tuple[Where, Model]]:
        entries: list[tuple[Where, Model]] = [(("models", i), model) for i, model in enumerate(self.grid.models)]
        for name, measure in self.grid.measures.items():
            entries += [(("measures", name), model) for model in measure.models]
        for name, comparison in self.grid.comparisons.items():
            entries += [(("comparisons", name), model) for model in comparison.judges]
        return entries + [(("actors", name, "model"), actor.model) for name, actor in self.grid.actors.items()]

    def _id(self, model: Model) -> str:
        """A model's provider/model. A judge may be named by a subject's alias."""
        return self._subjects.get(model.id, model).id

    def subject(
        self,
        model: Model,
        own: Layer,
        context: Context,
        tools: bool,
        probabilities: bool = False,
        schema: Json | None = None,
    ) -> Target:
        """The target of a turn or a probe, which inherits the grid's and the model's parameters."""
        place = (id(model), own[0], tools, probabilities, schema is None)
        use = self._uses.get(place)
        if use is None:
            layers = [*self._inherited(model), own]
            use = self._uses[place] = self._use(
                model.id, model.batch, layers, tools=tools, probabilities=probabilities, reply_schema=schema
            )
        return use.fixed or self._varied(use, context)

    def judge(self, judge: Model, subject: Model, own: Layer, context: Context, **form: Any) -> Target:
        """The target of a judge. `self` inherits the subject's parameters, and other judges none."""
        place = (id(judge), id(subject), own[0], form.get("probabilities"))
        use = self._uses.get(place)
        if use is None:
            itself = judge.id == "self"
            layers = [*(self._inherited(subject) if itself else ()), own, (own[0][:-1], judge.params)]
            # A judge that is named by a subject's alias, or as `self`, is sent as that subject is, unless it says.
            named = subject if itself else self._subjects.get(judge.id, judge)
            batch = named.batch if judge.batch is None else judge.batch
            use = self._uses[place] = self._use(named.id, batch, layers, **{"brief": True} | form)
        return use.fixed or self._varied(use, context)

    def actor(self, name: str, subject: Model, context: Context) -> Target:
        """The target of an actor, which is found as a judge's is, but has room for a whole message."""
        place = ("actor", name, id(subject))
        use = self._uses.get(place)
        if use is None:
            actor, where = self.grid.actors[name], ("actors", name)
            itself = actor.model.id == "self"
            own: list[Layer] = [((*where, "model", "params"), actor.model.params), ((*where, "params"), actor.params)]
            layers = [*(self._inherited(subject) if itself else ()), *own]
            named = subject if itself else self._subjects.get(actor.model.id, actor.model)
            batch = next((each for each in (actor.batch, actor.model.batch, named.batch) if each is not None), None)
            use = self._uses[place] = self._use(named.id, batch, layers)
        return use.fixed or self._varied(use, context)

    def signature(self, model: Model) -> bytes:
        """A hash of the parameters that a model's turns inherit, whichever layer sets them."""
        return digest(canonical(_without_unset(formats.merged(dict(self.grid.params), dict(model.params)))))

    def embedder(self, model: Model, dimensions: int | None) -> Target:
        hosted = self._hosted(model.id)
        params: Json = {"dimensions": dimensions} if dimensions else {}
        params |= {"extra": model.params["extra"]} if "extra" in model.params else {}
        return self._interned(hosted, hosted.embedding_route(), Shape(0, params), model.batch)

    def _endpoint(self, provider: str) -> Endpoint | None:
        endpoint = self.grid.endpoints.get(provider)
        return cast(Endpoint, endpoint.model_dump()) if endpoint else None

    def _hosted(self, model_id: str) -> HostedModel:
        provider, _, name = model_id.partition("/")
        if provider not in registry.HOSTS and provider not in self.grid.endpoints:
            return HostedModel(Host(provider, ""), name)  # That mistake is noted, and the search for others goes on.
        return registry.model(provider, name, self._endpoint(provider), self._prices.get(model_id))

    def _inherited(self, model: Model) -> list[Layer]:
        return [(("params",), self.grid.params), (("models", self._index[model.label], "params"), model.params)]

    def _use(self, model_id: str, batch: bool | None, layers: list[Layer], **form: Any) -> _Use:
        use = _Use(model_id, batch, layers[-1][0], {}, {}, form)
        for where, layer in layers:
            use.params = formats.merged(use.params, dict(layer))
            use.origins |= {name: (*where, name) for name in layer}
        extra = use.params.get("extra") or {}
        inner = extra.get("generationConfig")
        for name in _SET_BY_ENGINE & {*extra, *(inner if isinstance(inner, dict) else ())}:
            self.binder.mistakes.note(
                use.origins["extra"], f"batchkit sets `{name}` itself, so it cannot go in `extra`"
            )
        if any(map(templated, use.params.values())):
            alike = canonical([model_id, batch, use.params, use.origins, form])
            use.varied = self._varying.setdefault(alike, _Varied())
        else:
            use.fixed = self._target(use, _without_unset(use.params), **form)
        return use

    def _varied(self, use: _Use, context: Context) -> Target:
        varied = use.varied
        assert varied
        if varied.latest and varied.latest[0] is context:
            return varied.latest[1]
        texts: Json = {}
        for name, value in use.params.items():
            if templated(value):
                items = value if isinstance(value, list) else [value]
                rendered = [self.binder.renderer.recurring_text(item, use.origins[name], context) for item in items]
                texts[name] = rendered if value is items else rendered[0]
        key = canonical(texts)
        if key not in varied.by_texts:
            params = use.params | {name: self._parsed(name, text, use.origins[name]) for name, text in texts.items()}
            varied.by_texts[key] = self._target(use, _without_unset(params), **use.form)
        varied.latest = (context, varied.by_texts[key])
        return varied.by_texts[key]

    def _parsed(self, name: str, text: str | list[str], where: Where) -> Any:
        """A parameter's value, from the text that its template gave. That text is no template again."""
        if text in ("", "null"):
            return None
        try:
            value = dict(PARAMS.validate_python({name: [text] if name == "stop" and isinstance(text, str) else text}))
        except ValidationError as error:
            reason = error.errors()[0]["msg"].removeprefix("Value error, ").replace("Input should", "it must")
        else:
            if name == "stop" or not templated(text):
                return value[name]
            reason = "it must be a value"
        self.binder.mistakes.note(where, f"`{name}` comes out as `{text}`: {reason}")
        return None

    def _target(
        self,
        use: _Use,
        params: Json,
        *,
        tools: bool = False,
        probabilities: bool = False,
        schema: Json | None = None,  # A judge's, which is left out unless the model is known to take one.
        reply_schema: Json | None = None,
        brief: bool = False,
    ) -> Target:
        model_id = use.model_id
        model = self._hosted(model_id)
        for parameter, reason in model.objections(params, tools=tools):
            remedy = f"Change it, or unset it for this model with `params: {{{parameter}: null}}`"
            where = (*use.origins.get(parameter, use.where), model_id)
            self.binder.mistakes.note(where, f"{model_id} {reason}. {remedy}")
        cap = model.default_cap(params)
        shape = Shape(
            cap=params.get("max_tokens") or (VERDICT_CAP if brief and not model.thinks(params) else cap),
            params=params,
            schema=reply_schema or (schema if model.traits.structured_output else None),
            logprobs=probabilities and model.asks_for_logprobs(params),
            tools=tools,
        )
        return self._interned(model, model.route(params), shape, use.batch)

    def _interned(self, model: HostedModel, route: Route, shape: Shape, batch: bool | None) -> Target:
        live = model.goes_live(route, shape.params, batch=batch)
        whole = canonical([*route, shape, live])
        if whole not in self._made:
            self._made[whole] = Target(
                route,
                shape,
                # Only what the user chose: a default cap or another API is no reason to buy a call again.
                key=digest(canonical([route.provider, route.model, shape.params, shape.logprobs])),
                endpoint=self._endpoint(route.provider),
                price=model.given_price,
                live=live,
            )
        return self._made[whole]


def _without_unset(params: Json) -> Json:
    return {name: value for name, value in params.items() if value not in (None, {})}
