"""Embedding requests, one text to a call. The vector comes back as little-endian float32 bytes."""

import base64
import struct

from batchkit.jsonio import Json
from batchkit.providers.formats.common import renamed
from batchkit.providers.types import Reply, Request, Usage


def write_openai(request: Request) -> Json:
    body = {"model": request.route.model, "input": request.messages[0].text}
    if request.route.provider == "openai":
        body["encoding_format"] = "base64"
    return body | renamed(request, dimensions="dimensions")


def read_openai(body: Json) -> Reply:
    return _reply(body["data"][0]["embedding"], (body.get("usage") or {}).get("prompt_tokens"), body.get("model"))


def write_gemini(request: Request) -> Json:
    content = {"parts": [{"text": request.messages[0].text}]}
    return {"content": content} | renamed(request, dimensions="outputDimensionality")


def read_gemini(body: Json) -> Reply:
    tokens = (body.get("usageMetadata") or {}).get("promptTokenCount", body.get("tokenCount"))
    return _reply(body["embedding"]["values"], tokens, None)


def _reply(values: str | list[float], tokens: int | str | None, model: str | None) -> Reply:
    vector = base64.b64decode(values) if isinstance(values, str) else struct.pack(f"<{len(values)}f", *values)
    reply = Reply("", "stop", None if tokens is None else Usage(int(tokens), 0), model, vector)
    reply.finish = "stop"  # A vector is a whole answer, though it has no text.
    return reply
