"""Gemini's generateContent and embedContent formats."""

import re
from functools import lru_cache

from batchkit.jsonio import Json, canonical
from batchkit.simulator import prose
from batchkit.simulator.calls import Completion, Endpoint, Prompt, Rejected, names, only, require, sign, signed
from batchkit.simulator.models import embedding_dimensions, gemini_levels, gemini_takes_prefill, older, version

UNKNOWN = 'Invalid JSON payload received. Unknown name "{}": Cannot find field.'
FIELDS = names(
    "model contents systemInstruction tools toolConfig safetySettings cachedContent generationConfig serviceTier "
    "labels store cacheControl continuationToken"
)
CONFIG_FIELDS = names(
    "maxOutputTokens temperature topP topK seed candidateCount stopSequences responseLogprobs logprobs thinkingConfig "
    "presencePenalty frequencyPenalty responseMimeType responseSchema responseJsonSchema responseFormat "
    "responseModalities mediaResolution"
)
THINKING_FIELDS = names("thinkingLevel thinkingBudget includeThoughts")
CONTENT_FIELDS = names("role parts")
PART_FIELDS = names("text thought thoughtSignature functionCall functionResponse")
SCHEMA_FIELDS = names(
    "type format title description nullable enum items minItems maxItems properties required propertyOrdering anyOf "
    "minimum maximum minLength maxLength pattern example default minProperties maxProperties"
)
EMBED_FIELDS = names("model content taskType title outputDimensionality embedContentConfig")
# The dummy signature for invented calls: as written, and as the SDK encodes it.
SKIP = ("skip_thought_signature_validator", "c2tpcF90aG91Z2h0X3NpZ25hdHVyZV92YWxpZGF0b3I=")


@lru_cache(maxsize=256)
def _camel(name: str) -> str:
    return re.sub(r"_([a-z])", lambda match: match[1].upper(), name)


def fields(message: Json, known: frozenset[str] | None = None) -> Json:
    """One level of a message, in camelCase whichever casing it came in."""
    if known and known.issuperset(message):
        return message
    recased = {_camel(name): value for name, value in message.items()}
    if known:
        only(recased, known, UNKNOWN)
    return recased


def read(provider: str, body: Json, model: str) -> Prompt:
    request = fields(body, FIELDS)
    same = request.get("model", model).removeprefix("models/") == model
    require(same, "The model of a request must be the model of its batch.")
    config = fields(request.get("generationConfig") or {}, CONFIG_FIELDS)
    prompt = Prompt(provider, model, body, cap=config.get("maxOutputTokens"))
    prompt.flex = str(request.get("serviceTier")).lower() == "flex"
    require(prompt.cap is None or prompt.cap > 0, "max_output_tokens must be positive.")
    require(0 <= config.get("temperature", 0) <= 2, "temperature must be in the range [0.0, 2.0].")
    require(not config.get("responseLogprobs") and not config.get("logprobs"), "Logprobs is not enabled for this model")
    require(config.get("candidateCount", 1) == 1, "Multiple candidates is not enabled for this model")
    penalised = config.get("presencePenalty") or config.get("frequencyPenalty")
    require(not (penalised and "neon" in model), "Penalty is not enabled for this model")
    prompt.effort = _effort(model, fields(config.get("thinkingConfig") or {}, THINKING_FIELDS))
    _read_schema(prompt, config)
    _read_tools(prompt, request)
    if system := request.get("systemInstruction"):
        prompt.add("system", "".join(part["text"] for part in fields(system, CONTENT_FIELDS)["parts"]))
    require(request.get("contents"), "* GenerateContentRequest.contents: contents is not specified")
    _read_contents(prompt, request["contents"])
    return prompt


def _effort(model: str, thinking: Json) -> str:
    number, level, budget = version(model), thinking.get("thinkingLevel"), thinking.get("thinkingBudget")
    require(level is None or budget is None, "You can only set only one of thinking budget and thinking level.")
    if level is not None:
        require(not older(model, (3, 0)), "Thinking level is not supported for this model.")
        levels = gemini_levels(model)
        require(level.lower() in levels, f"Thinking level {level.upper()} is not supported for this model.")
        return str(level.lower())
    if budget is not None:
        require("neon" not in model, "Thinking budget is not supported for this model.")
        require(budget or "pro" not in model, "Budget 0 is invalid. This model only works in thinking mode.")
        return "medium" if budget else "minimal"
    if "helium" in model:
        return "medium"
    return "none" if number < (2, 5) else "minimal" if "lite" in model else "medium"


def _read_schema(prompt: Prompt, config: Json) -> None:
    prompt.schema = config.get("responseSchema") or config.get("responseJsonSchema")
    if prompt.schema:
        json_mode = config.get("responseMimeType") == "application/json"
        require(json_mode, "A response schema needs the response mime type 'application/json'.")
    if "responseSchema" in config:
        _check_openapi(config["responseSchema"])
    formats = config.get("responseFormat") or []
    for output in formats if isinstance(formats, list) else [formats]:
        text = fields(output.get("text") or {})
        require(text.get("mimeType") in (None, "APPLICATION_JSON", "TEXT_PLAIN"), "Invalid value at 'mime_type'")
        prompt.schema = text.get("schema") or text.get("jsonSchema") or prompt.schema


def _check_openapi(schema: Json) -> None:
    schema = fields(schema, SCHEMA_FIELDS)
    require(isinstance(schema.get("type", ""), str), 'Invalid JSON payload received. "type" cannot be a list.')
    require(all(isinstance(label, str) for label in schema.get("enum", ())), "Invalid value at 'enum' (TYPE_STRING)")
    items = [schema["items"]] if "items" in schema else []
    for child in (*schema.get("properties", {}).values(), *schema.get("anyOf", ()), *items):
        _check_openapi(child)


def _read_tools(prompt: Prompt, request: Json) -> None:
    calling = fields(fields(request.get("toolConfig") or {}).get("functionCallingConfig") or {})
    mode = calling.get("mode", "AUTO").upper()
    for tool in request.get("tools") or ():
        for declared in fields(tool)["functionDeclarations"]:
            function = fields(declared)
            if "parameters" in function:
                _check_openapi(function["parameters"])
            prompt.blocks.append(canonical(function).decode())
            name = function["name"]
            if mode != "NONE" and name in calling.get("allowedFunctionNames", [name]):
                prompt.tools[name] = function.get("parametersJsonSchema") or function.get("parameters") or {}
    prompt.must_call = mode == "ANY"


def _read_contents(prompt: Prompt, contents: list[Json]) -> None:
    number, role = version(prompt.model), "user"
    awaited, unsigned = 0, False
    unequal = "Please ensure that the number of function response parts is equal to the number of function call parts."
    for content in contents:
        role = fields(content, CONTENT_FIELDS).get("role", "user")
        require(role in ("user", "model"), "Please use a valid role: user, model.")
        require(content.get("parts"), "* GenerateContentRequest.contents.parts: contents.parts must not be empty.")
        calls = results = 0
        for given in content["parts"]:
            part = fields(given, PART_FIELDS)
            signature, covered = part.get("thoughtSignature"), ""
            if "functionCall" in part:
                covered = part["functionCall"]["name"]
                unsigned = unsigned or (calls == 0 and not signature)
                calls += 1
                prompt.blocks.append(canonical(part["functionCall"]).decode())
            elif "functionResponse" in part:
                result = part["functionResponse"]
                require(result["name"] and isinstance(result["response"], dict), "Invalid value at 'function_response'")
                results += 1
                prompt.add("tool", canonical(result["response"]).decode())
            else:
                require(part.get("text") or signature, "Unable to submit request because it has an empty text part.")
                if not part.get("thought"):
                    prompt.add("assistant" if role == "model" else "user", part.get("text", ""))
                if role == "user":  # A user's text begins a new turn, and only that one is checked.
                    unsigned = False
            if signature and signature not in SKIP and not signed(signature, covered):
                raise Rejected(400, "Corrupted thought signature.")
        require(results == awaited, unequal)
        awaited = calls
    require(not awaited, unequal)
    require(not unsigned or number < (3, 0), "Function call is missing a thought_signature in functionCall parts.")
    if role == "model":
        require(gemini_takes_prefill(prompt.model), "Requests ending with a model turn are not supported.")
        prompt.prefill = prompt.messages[-1][1]


def write(prompt: Prompt, done: Completion) -> Json:
    reply, usage = done.reply, done.usage
    counts = {
        "promptTokenCount": usage.input,
        "candidatesTokenCount": usage.output - usage.thinking,
        "thoughtsTokenCount": usage.thinking,
        "totalTokenCount": usage.input + usage.output,
        "serviceTier": "flex" if done.tier == "flex" else "standard",
    }
    metadata = {name: count for name, count in counts.items() if count}
    response = {"usageMetadata": metadata, "modelVersion": done.model, "responseId": done.id}
    if reply.finish == "blocked":
        return {"promptFeedback": {"blockReason": "PROHIBITED_CONTENT"}, **response}
    texts: list[Json] = [{"text": reply.text}] if reply.text else []
    calls: list[Json] = [{"functionCall": {"name": call.name, "args": call.arguments}} for call in reply.tool_calls]
    parts = texts + calls
    if parts and version(done.model) >= (3, 0):
        (calls or texts)[0]["thoughtSignature"] = sign(done.serial, reply.tool_calls[0].name if calls else "")
    config = fields(fields(prompt.body, FIELDS).get("generationConfig") or {}, CONFIG_FIELDS)
    if usage.thinking and fields(config.get("thinkingConfig") or {}, THINKING_FIELDS).get("includeThoughts"):
        parts.insert(0, {"text": reply.reasoning, "thought": True})
    content = {"parts": parts, "role": "model"} if parts else {"role": "model"}
    finish = {"length": "MAX_TOKENS", "refusal": "SAFETY", "aborted": "MALFORMED_RESPONSE"}.get(reply.finish, "STOP")
    return {"candidates": [{"content": content, "finishReason": finish, "index": 0}], **response}


def read_embedding(provider: str, body: Json, model: str) -> Prompt:
    request = fields(body, EMBED_FIELDS)
    text = " ".join(part["text"] for part in request["content"]["parts"])
    require(text, "* EmbedContentRequest.content: contents.parts must not be empty.")
    most = embedding_dimensions(model)
    dimensions = fields(request.get("embedContentConfig") or request).get("outputDimensionality", most)
    require(0 < dimensions <= most, f"output_dimensionality must be from 1 to {most}.")
    return Prompt(provider, model, body, blocks=[text], dimensions=dimensions)


def write_embedding(prompt: Prompt, done: Completion) -> Json:
    values = prose.embed(prompt.blocks[0], prompt.dimensions or 1)
    return {"embedding": {"values": values}, "usageMetadata": {"promptTokenCount": done.usage.input}}


GENERATE = Endpoint("gemini-", read, write, {"candidates": []})
EMBED = Endpoint("embedding-", read_embedding, write_embedding)
