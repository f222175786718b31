"""Hides from a rater the names by which a reply could say which model wrote it."""

import re
from collections.abc import Iterable

# The names of a line of models and of its maker. A model whose id holds one of them may call itself by any.
_KIN = (
    ("Claude", "Anthropic"),
    ("GPT", "ChatGPT", "OpenAI"),
    ("Gemini", "Gemma", "Bard", "Google", "DeepMind"),
    ("Llama", "Meta"),
    ("Mistral", "Mixtral", "Magistral", "Ministral", "Codestral"),
    ("DeepSeek",),
    ("Grok", "xAI"),
    ("Qwen", "Tongyi", "Alibaba"),
    ("Kimi", "Moonshot"),
    ("GLM", "ChatGLM", "Zhipu"),
    ("Phi", "Microsoft"),
)
_ALSO_WORDS = {"Bard", "Google", "Grok", "Llama", "Meta", "Mistral", "Moonshot", "Phi"}  # Names only with a capital.
_SIZES = "Opus|Sonnet|Haiku|Pro|Flash|Lite|Mini|Nano|Turbo|Small|Medium|Large|Instruct|AI|Cloud|DeepMind"
_VERSION = r"[vVrRkK]?\d+(?:\.\d+)*[a-zA-Z]?"
_NO_MORE = "(?![A-Za-z0-9])"
_FURTHER = rf"(?:(?:[ ‑-]?{_VERSION}|[ ‑-](?:{_SIZES})|[‑-](?i:{_SIZES}|oss|latest)| (?:mini|nano)){_NO_MORE}){{0,6}}"


def model_names(model_ids: Iterable[str]) -> re.Pattern[str]:
    """Matches the id, line or maker of any of these models, with the version and size that follow.

    Every reply is masked for all of a study's models. Otherwise a name that was left would tell which one it is not.
    """
    names: set[str] = set()
    for model_id in model_ids:
        own = model_id.rpartition("/")[2]
        # The first part is the host, and OpenAI, Google and the like host only their own.
        words = re.findall("[a-z]+", model_id.lower())
        names.update(name for kin in _KIN if any(name.lower() in words for name in kin) for name in kin)
        if not own.isalpha():  # An imported transcript's model may be called `model`.
            names.update((model_id, own))
    longest_first = sorted(filter(None, names), key=len, reverse=True)
    spelled = [name if name in _ALSO_WORDS else f"(?i:{re.escape(name)})" for name in longest_first]
    return re.compile(rf"(?<![A-Za-z0-9])(?:{'|'.join(spelled) or '(?!)'}){_FURTHER}{_NO_MORE}")
