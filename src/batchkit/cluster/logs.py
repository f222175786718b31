"""One JSON object a line on standard error, with no key or password in it."""

import json
import logging
import re
from collections.abc import Collection
from datetime import UTC, datetime
from urllib.parse import unquote

from batchkit.settings import Settings

_SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASSWORD", re.IGNORECASE)
_URL_PASSWORD = re.compile(r"://[^:/]*:(.+)@|[?&]password=([^&]+)")
_SHORTEST_KEY = 8  # A value such as "1" is a switch, and hiding it would garble every line.


class Scrubber:
    """Hides this process's secrets in a text. An unexpected error may quote anything."""

    def __init__(self, settings: Settings, keys: Collection[str] = ()) -> None:
        values = (
            value.strip() for name, value in settings.environ.items() if name in keys or _SECRET_NAME.search(name)
        )
        secrets = {value for value in values if len(value) >= _SHORTEST_KEY}
        for url in (settings.database_url, settings.broker_url or ""):
            for password in map("".join, _URL_PASSWORD.findall(url)):
                secrets |= {password, unquote(password)}
        self._secrets = sorted(secrets, key=len, reverse=True)

    def __call__(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "[hidden]")
        return text


def described(error: BaseException, scrub: Scrubber) -> str:
    return scrub(f"{type(error).__name__}: {error}").partition("\n")[0][:500]


class _JsonLines(logging.Formatter):
    def __init__(self, role: str, scrub: Scrubber) -> None:
        super().__init__()
        self.role, self.scrub = role, scrub

    def format(self, record: logging.LogRecord) -> str:
        texts = {"message": record.getMessage(), **getattr(record, "fields", {})}
        if record.exc_info:
            texts["traceback"] = self.formatException(record.exc_info)
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "role": self.role,
            "logger": record.name,
        }
        return json.dumps(line | {name: self.scrub(v) if isinstance(v, str) else v for name, v in texts.items()})


def fields(**values: object) -> dict[str, object]:
    """The `extra` of a log call: further keys for its line."""
    return {"fields": values}


def start(role: str, scrub: Scrubber) -> None:
    """Libraries log only their warnings: at lower levels they quote addresses and requests."""
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonLines(role, scrub))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    for package in ("batchkit", "batchkit_scheduler", "batchkit_worker"):
        logging.getLogger(package).setLevel(logging.INFO)
