"""When the makers of models stop serving them. Other hosts of the same models keep their own schedules."""

from datetime import date
from typing import NamedTuple


class Retirement(NamedTuple):
    day: date  # The first day, in UTC, on which the model may be gone.
    answered_by: str | None = None  # The model that takes over its name. With None, calls to it fail.


def _by_model(names_by_day: dict[date, str]) -> dict[str, Retirement]:
    return {name: Retirement(day) for day, names in names_by_day.items() for name in names.split()}


# From DEPRECATED_MODELS in the releases of the `anthropic` SDK, each of which lists only the latest.
CLAUDE_RETIREMENTS = _by_model(
    {
        date(2025, 7, 21): "claude-2.0 claude-2.1 claude-3-sonnet-20240229",
        date(2026, 1, 5): "claude-3-opus-20240229",
        date(2026, 2, 19): (
            "claude-3-7-sonnet-latest claude-3-7-sonnet-20250219 claude-3-5-haiku-latest claude-3-5-haiku-20241022"
        ),
        date(2026, 6, 15): "claude-opus-4-0 claude-opus-4-20250514 claude-sonnet-4-0 claude-sonnet-4-20250514",
        date(2026, 6, 30): "claude-mythos-preview",
        date(2026, 11, 30): "claude-sonnet-4-5 claude-sonnet-4-5-20250929",
        date(2027, 1, 22): "claude-opus-4-5 claude-opus-4-5-20251101",
    }
)

# From `openai.types.shared.chat_model`.
GPT_RETIREMENTS = _by_model(
    {
        date(2024, 9, 13): "gpt-3.5-turbo-16k gpt-3.5-turbo-0301 gpt-3.5-turbo-0613 gpt-3.5-turbo-16k-0613",
        date(2024, 12, 6): "gpt-4-vision-preview",
        date(2025, 6, 6): "gpt-4-32k gpt-4-32k-0314 gpt-4-32k-0613",
        date(2025, 7, 28): "o1-preview o1-preview-2024-09-12",
        date(2025, 10, 27): "o1-mini o1-mini-2024-09-12",
        date(2026, 2, 12): "codex-mini-latest",
        date(2026, 2, 17): "chatgpt-4o-latest",
        date(2026, 3, 26): "gpt-4-0125-preview gpt-4-turbo-preview gpt-4-0314",
        date(2026, 7, 23): (
            "gpt-5.1-codex gpt-5.1-chat-latest gpt-5-chat-latest gpt-4o-search-preview gpt-4o-mini-search-preview "
            "gpt-4o-search-preview-2025-03-11 gpt-4o-mini-search-preview-2025-03-11"
        ),
        date(2026, 8, 10): "gpt-5.3-chat-latest gpt-5.2-chat-latest",
        date(2026, 9, 28): "gpt-3.5-turbo-1106",
        date(2026, 10, 23): (
            "gpt-4.1-nano gpt-4.1-nano-2025-04-14 o4-mini o4-mini-2025-04-16 o3-mini o3-mini-2025-01-31 o1 "
            "o1-2024-12-17 gpt-4o-2024-05-13 gpt-4-turbo gpt-4-turbo-2024-04-09 gpt-4-1106-preview gpt-4 "
            "gpt-4-0613 gpt-3.5-turbo gpt-3.5-turbo-0125"
        ),
        date(2026, 12, 11): (
            "gpt-5 gpt-5-mini gpt-5-nano gpt-5-2025-08-07 gpt-5-mini-2025-08-07 gpt-5-nano-2025-08-07 o3 o3-2025-04-16"
        ),
        date(2027, 1, 14): (
            "gpt-4.1 gpt-4.1-mini gpt-4.1-2025-04-14 gpt-4.1-mini-2025-04-14 gpt-4o gpt-4o-2024-11-20 "
            "gpt-4o-2024-08-06 gpt-4o-mini gpt-4o-mini-2024-07-18"
        ),
        date(2027, 4, 1): "gpt-5.4-nano gpt-5.4-nano-2026-03-17 gpt-5.1 gpt-5.1-2025-11-13",
    }
)

# From https://ai.google.dev/gemini-api/docs/deprecations, as genai-prices and others quote it. Google's dates are the
# earliest possible ones and have often moved, so only those known to have taken effect are here.
GEMINI_RETIREMENTS = {
    **_by_model(
        {date(2026, 6, 1): "gemini-2.0-flash gemini-2.0-flash-001 gemini-2.0-flash-lite gemini-2.0-flash-lite-001"}
    ),
    "gemini-2.5-flash": Retirement(date(2026, 12, 1), answered_by="gemini-3.5-flash-lite"),
    "gemini-2.5-pro": Retirement(date(2026, 12, 1), answered_by="gemini-3.8-flash"),
}
