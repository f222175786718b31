"""JSON replies: values that fit a schema, and answers that quote the reply which they were read from."""

import re
from random import Random
from typing import Any

from batchkit.jsonio import Json
from batchkit.simulator import prose, questions

_INSTRUCTION = "Reply with JSON only"
_QUOTED_REPLY = (
    re.compile(r"<(?:reply|response|text)>\s*(.*?)\s*</", re.S),
    re.compile(rf"^(?:[A-Za-z]+: )?(.*{prose.MARK.pattern}.*)$", re.M),
    re.compile(r'(?:"""|```)\s*(.*?)\s*(?:"""|```)', re.S),
    re.compile(r"\b(?:reply|response|assistant):\s*(.+)", re.I),
    re.compile(rf"^\W?({questions.NUMBER}\b.*)$", re.M),
)


def instructed_schema(text: str) -> Json | None:
    """The schema that a closing instruction puts into words, for servers without structured output."""
    _, found, instruction = text.rpartition(_INSTRUCTION)
    if not found:
        return None
    answer: Json = {"type": "string"}
    if "true or false" in instruction:
        answer = {"type": "boolean"}
    elif labels := re.search(r'one of ((?:"[^"]*"(?:,? or |, )?)+)', instruction):
        answer = {"enum": re.findall(r'"([^"]*)"', labels[1])}
    elif "number" in instruction:
        answer = {"type": "number"}
    answer["nullable"] = "null" in instruction
    quote = {"quote": {"type": "string"}} if '"quote"' in instruction else {}
    return {"type": "object", "properties": {**quote, "answer": answer}}


def _resolve(schema: Json, root: Json) -> tuple[Json, str, bool]:
    """The first alternative that is not null, its type, and whether null is allowed too."""
    if "$ref" in schema:
        return _resolve(root.get("$defs", {}).get(schema["$ref"].rpartition("/")[2], {}), root)
    if alternatives := schema.get("anyOf") or schema.get("oneOf"):
        resolved = [_resolve(alternative, root) for alternative in alternatives]
        chosen, kind, _ = next((r for r in resolved if r[1] != "null"), resolved[0])
        described = {"description": schema.get("description", ""), **chosen}
        return described, kind, bool(schema.get("nullable")) or any(r[2] for r in resolved)
    declared = schema.get("type", "object" if "properties" in schema else "string")
    kinds = [kind.lower() for kind in ([declared] if isinstance(declared, str) else declared)]
    nullable = "null" in kinds or bool(schema.get("nullable")) or None in schema.get("enum", ())
    return schema, next((kind for kind in kinds if kind != "null"), "null"), nullable


def _labels(schema: Json) -> list[Any]:
    return [label for label in schema.get("enum", ()) if label is not None]


def _bounds(schema: Json, text: str) -> tuple[float, float] | None:
    if "minimum" in schema or "maximum" in schema:
        low: float = schema["minimum"] if "minimum" in schema else min(0, schema["maximum"])
        return low, schema.get("maximum", low + 10)
    return questions.scale(schema.get("description", "")) or questions.scale(text[-400:]) or questions.scale(text[:400])


def fill(schema: Json, text: str, rng: Random, root: Json | None = None, depth: int = 0) -> Any:
    """A value that fits the schema. It depends mostly on the text, so that judges agree often but not always."""
    root = root or schema
    schema, kind, nullable = _resolve(schema, root)
    draw = rng.random() if rng.random() < 0.1 else (prose.unit(text) + 1) / 2
    if kind == "null" or (nullable and (depth > 4 or rng.random() < 0.04)):
        return None
    if "const" in schema:
        return schema["const"]
    if labels := _labels(schema):
        odds = questions.choice_odds(text, tuple(map(str, labels)), text)
        return rng.choices(labels, [odds[str(label)] for label in labels])[0]
    if kind == "object":
        fields = schema.get("properties", {})
        if fields.keys() >= {"quote", "answer"}:
            others = {name: fill(field, text, rng, root, depth + 1) for name, field in fields.items()}
            return others | _extract(fields, text, root, others["answer"])
        return {name: fill(field, text, rng, root, depth + 1) for name, field in fields.items()}
    if kind == "array":
        count = int(schema.get("minItems", depth < 4))
        return [fill(schema.get("items", {}), text, rng, root, depth + 1) for _ in range(count)]
    if kind in ("number", "integer"):
        low, high = _bounds(schema, text) or (0, 10)
        return min(high, low + int(draw * (high - low + 1)))
    return draw < 0.4 if kind == "boolean" else rng.choice(prose.SENTENCES[0])


def _extract(fields: Json, text: str, root: Json, guess: Any) -> Json:
    """The value that the quoted reply holds, with the words that hold it; or null."""
    schema, kind, nullable = _resolve(fields["answer"], root)
    shown = text.partition(_INSTRUCTION)[0]
    reply = next((found[-1] for pattern in _QUOTED_REPLY if (found := pattern.findall(shown))), "")
    if labels := _labels(schema):
        for label in labels:
            if match := re.search(rf"(?<![\w-]){re.escape(str(label))}\b", reply, re.I):
                return {"quote": match[0], "answer": label}
    elif kind in ("number", "integer"):
        if match := re.search(questions.NUMBER, reply):
            value = float(match[0].replace("−", "-"))
            return {"quote": match[0], "answer": int(value) if value.is_integer() else value}
    elif reply:
        return {"quote": reply[:60], "answer": guess if kind == "boolean" else reply[:60]}
    return {"quote": None if _resolve(fields["quote"], root)[2] else "", "answer": None if nullable else guess}
