"""Prompt caches: Anthropic's, and that of gpt-5.6 and later."""

from typing import NamedTuple

from batchkit.simulator.calls import Prompt, Usage, tokens
from batchkit.simulator.config import Config
from batchkit.simulator.models import claude_cache_minimum

SECONDS = {"5m": 300, "30m": 1800, "1h": 3600}
LOOK_BACK = 20


class _Entry(NamedTuple):
    written_at: float
    expiry: float
    ttl: str


class Cache:
    def __init__(self) -> None:
        self._entries: dict[int, _Entry] = {}  # by the hash of a prefix
        self._prune_at = 100_000

    def use(
        self, prompt: Prompt, key: str, usage: Usage, now: float, luck: float, config: Config, *, batched: bool
    ) -> None:
        """Read the longest live prefix, write the rest, and note both in `usage`. Lower `luck` (0 to 1) hits more."""
        minimum = claude_cache_minimum(prompt.model) if prompt.provider == "anthropic" else 1024
        points = [(end, ttl) for end, ttl in prompt.breakpoints if tokens(prompt.blocks[:end]) >= minimum]
        if not points:
            return
        # At Anthropic, batches do not read what live calls write, nor the reverse.
        prefixes = [hash((key, prompt.provider, prompt.model, batched and prompt.provider == "anthropic"))]
        began = now if batched else now - config.faults_at(prompt.provider).live_seconds
        for block in prompt.blocks:
            prefixes.append(hash((prefixes[-1], block)))
        rates = {"5m": config.cache_hit_5m, "1h": config.cache_hit_1h, "30m": config.cache_hit_openai}
        reachable = {at for end, _ in points for at in range(max(end - LOOK_BACK, 1), end + 1)}
        for at in sorted(reachable, reverse=True):
            entry = self._entries.get(prefixes[at])
            if entry and entry.written_at <= began and entry.expiry > now and luck < rates[entry.ttl]:
                usage.cache_read = tokens(prompt.blocks[:at])
                self._entries[prefixes[at]] = entry._replace(expiry=now + SECONDS[entry.ttl])
                break
        for end, ttl in points:
            written = tokens(prompt.blocks[:end]) - usage.cache_read - usage.cache_write
            if written > 0:
                usage.cache_write += written
                usage.cache_write_1h += written if ttl == "1h" else 0
                old = self._entries.get(prefixes[end])
                written_at = old.written_at if old and old.expiry > now else now
                self._entries[prefixes[end]] = _Entry(written_at, now + SECONDS[ttl], ttl)
        if len(self._entries) > self._prune_at:
            self._entries = {prefix: entry for prefix, entry in self._entries.items() if entry.expiry > now}
            self._prune_at = 2 * len(self._entries) + 100_000
