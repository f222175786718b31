"""Sorting what providers say when they give no reply."""

import re
from dataclasses import dataclass
from typing import Literal

Cause = Literal[
    # Transient: try again, a limited number of times.
    "server", "connection", "expired", "cancelled", "missing",
    # Permanent: this call will never succeed, or it did and was paid for but its reply cannot be read.
    "request", "content", "unreadable",
    # Account: nothing is wrong with the call, so wait or pause.
    "unreachable", "rate", "queue", "credit", "key", "model", "not_found",
]  # fmt: skip

# What reading JSON of the wrong shape can raise.
MALFORMED = (ValueError, LookupError, TypeError, AttributeError, RecursionError, ArithmeticError)

_TRANSIENT = {"server", "connection", "expired", "cancelled", "missing"}
_CREDIT = re.compile(
    r"billing_error|billing_not_active|billing_hard_limit|insufficient_quota|credit.balance.(is too low|exhausted)"
    r"|blocked_api_access|spend_limit|usage_limit_exceeded|specified (api|workspace api) usage limits"
    r"|prepayment credits|its (monthly )?spend(ing)? cap",
    re.IGNORECASE,
)
_KEY = re.compile(r"api.key.(not valid|invalid|expired)|invalid.api.key", re.IGNORECASE)
_NO_FILE = re.compile(
    r"(cannot|could not|not) find (the )?file|\bfile\b.{0,120}(not found|not exist|not be found|not in an active)",
    re.IGNORECASE,
)
_CONTENT = re.compile(
    r"content.filter|invalid_prompt|content_policy|context.length|context.window|prompt is too long"
    r"|input token count|reduce the length|context.size|input was flagged",
    re.IGNORECASE,
)
_RETRY_DELAY = re.compile(r"'retryDelay': '(\d+(?:\.\d+)?)s'")  # Gemini says this in place of a header.
_CODES: dict[str, Cause] = {
    "batch_expired": "expired",
    "batch_cancelled": "cancelled",
    "request_timeout": "server",
    "server_error": "server",
    "rate_limit_exceeded": "rate",
    "token_limit_exceeded": "queue",
    "request_limit_exceeded": "queue",
    "model_not_found": "model",
    "model_decommissioned": "model",
    "model_permission_blocked_org": "model",
    "model_permission_blocked_project": "model",
}
_STATUSES: dict[int, Cause] = {
    401: "key",
    402: "credit",
    403: "key",
    404: "not_found",
    408: "server",
    409: "server",
    413: "content",
    429: "rate",
    498: "rate",  # Groq's flex tier is full.
    499: "server",
    501: "request",
}


@dataclass(frozen=True)
class Failure:
    cause: Cause
    message: str
    status: int = 0
    retry_after: float | None = None

    @property
    def kind(self) -> Literal["transient", "permanent", "account"]:
        if self.cause in _TRANSIENT:
            return "transient"
        return "permanent" if self.cause in ("request", "content", "unreadable") else "account"


class ProviderError(Exception):
    """One HTTP request failed."""

    def __init__(self, failure: Failure, body: object = None) -> None:
        super().__init__(failure.message)
        self.failure = failure
        self.body = body


def classify(status: int, body: object, retry_after: float | None = None) -> Failure:
    """The failure that an HTTP status and an error body stand for. Status 0 means that none was given."""
    error = body
    while isinstance(error, dict) and error.get("error"):
        error = error["error"]
    fields = error if isinstance(error, dict) else {"message": error}
    message = str(fields.get("message") or error or "The provider gave no reason.")
    words = f"{message} {fields.get('code')} {fields.get('type')} {fields.get('details')}"
    cause: Cause
    if status >= 500 and status not in _STATUSES:
        cause = "server"
    elif _CREDIT.search(words):
        cause = "credit"
    elif known := _CODES.get(str(fields.get("code"))):
        cause = known
    elif _NO_FILE.search(words):
        cause = "not_found"
    elif _KEY.search(words):
        cause = "key"
    elif status in (0, 400, 403, 422) and _CONTENT.search(words):
        cause = "content"
    else:
        cause = _STATUSES.get(status, "request" if status >= 400 else "server")
    if retry_after is None and (delay := _RETRY_DELAY.search(words)):
        retry_after = float(delay[1])
    return Failure(cause, message, status, retry_after)


def classify_line(status: int, body: object) -> Failure:
    """As `classify`, for one line of a batch: there a rate limit is bad luck, and a 404 is about the model."""
    failure = classify(status, body)
    if failure.cause == "rate":
        return Failure("server", failure.message, status)
    if failure.cause == "not_found":
        return Failure("request", failure.message, status)
    return failure
