"""JSON in and out, for text that models write."""

import json
from typing import Any

import orjson

Json = dict[str, Any]
dumps = orjson.dumps


def loads(data: bytes | str) -> Any:
    """Parse JSON. Half a surrogate pair, which models produce and no provider accepts back, becomes U+FFFD."""
    try:
        return orjson.loads(data)
    except orjson.JSONDecodeError:
        text = data.decode(errors="replace") if isinstance(data, bytes) else data
        halves = json.dumps(json.loads(text), ensure_ascii=False)
        return json.loads(halves.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))


def canonical(value: object) -> bytes:
    """The same bytes for equal values, whatever the order of their keys."""
    return orjson.dumps(value, option=orjson.OPT_SORT_KEYS)
