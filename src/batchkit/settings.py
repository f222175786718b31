"""Settings, from the environment."""

import math
import os
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from batchkit.errors import InputError


@dataclass(frozen=True)
class Settings:
    database_url: str
    broker_url: str | None = None
    simulator_url: str | None = None
    poll_seconds: float = 30.0
    lease_seconds: float = 60.0

    @classmethod
    def from_env(cls) -> "Settings":
        return cls(
            database_url=os.environ.get("BATCHKIT_DATABASE_URL") or f"sqlite:///{data_folder() / 'batchkit.db'}",
            broker_url=os.environ.get("BATCHKIT_BROKER_URL") or None,
            simulator_url=os.environ.get("BATCHKIT_SIMULATOR_URL") or None,
            poll_seconds=_seconds("BATCHKIT_POLL_SECONDS", cls.poll_seconds),
            lease_seconds=_seconds("BATCHKIT_LEASE_SECONDS", cls.lease_seconds),
        )


def data_folder() -> Path:
    return platformdirs.user_data_path("batchkit", appauthor=False)


def _seconds(name: str, default: float) -> float:
    text = os.environ.get(name)
    try:
        seconds = float(text or default)
    except ValueError:
        seconds = math.nan
    if not 0 < seconds < math.inf:
        raise InputError(f"{name} must be a number of seconds above zero, not {text!r}.")
    return seconds
