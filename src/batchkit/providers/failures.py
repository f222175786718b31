"""Sorting what providers say when they give no reply."""

import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from batchkit.domain.requests import Usage
from batchkit.jsonio import Json, loads

Cause = Literal[
    # Transient: try again, a limited number of times.
    "server", "connection", "expired", "cancelled", "missing",
    # Permanent: this call will never succeed, or it did and was paid for but its reply cannot be read.
    "request", "content", "too_large", "unreadable",
    # Account: nothing is wrong with the call, so wait or pause.
    "unreachable", "rate", "queue", "credit", "key", "model", "not_found", "no_batches",
]  # fmt: skip

# What reading JSON of the wrong shape can raise.
MALFORMED = (ValueError, LookupError, TypeError, AttributeError, RecursionError, ArithmeticError)

_TRANSIENT = {"server", "connection", "expired", "cancelled", "missing"}
_PERMANENT = {"request", "content", "too_large", "unreadable"}
_CREDIT = re.compile(
    r"billing_error|billing_not_active|billing_hard_limit|insufficient_quota|credit.balance.(is too low|exhausted)"
    r"|blocked_api_access|spend_limit|usage_limit_exceeded|specified (api|workspace api) usage limits"
    r"|prepayment credits|its (monthly )?spend(ing)? cap|all available credits|monthly spending limit",
    re.IGNORECASE,
)
_KEY = re.compile(r"api.key.(not valid|invalid|expired)|(invalid|incorrect).api.key", re.IGNORECASE)
_REGION = re.compile(r"unsupported_country|location is not supported|not available in your (country|region)", re.I)
_NO_SUCH_URL = re.compile(r"(unknown request|invalid|requested) url")
_NO_FILE = re.compile(
    r"(cannot|could not|not) find (the )?file|\bfile\b.{0,120}(not found|not exist|not be found|not in an active"
    r"|'pending' state)",
    re.IGNORECASE,
)
_CONTENT = re.compile(
    r"content.filter|invalid_prompt|content_policy|context.length|context.window|prompt is too long"
    r"|input token count|reduce the length|context.size|input was flagged|bio_policy|misalignment_policy",
    re.IGNORECASE,
)
_TOO_LARGE = re.compile(
    r"too_many_tasks|maximum_requests_exceeded|(file|request|batch|payload)_(too_large|size_(limit_)?exceeded)"
    r"|\b(file|batch|payload|upload|request (body|entity))\b[^.]{0,60}"
    r"(too (large|big|many (requests|lines|tasks))|larger than|size exceed"
    r"|(exceeds?|more than|over) [^.]{0,40}(size|bytes|\d ?[MG]i?B|lines|requests))"
    r"|too many (lines|tasks|requests in (the|a|one|this) (batch|file))|^requests: list should have"
    r"|at most [\d,]+ (requests|lines) [^.]{0,20}(batch|file)"
    r"|\b(batch|job)\b[^.]{0,30}\b(1 to|at most|up to) [\d,]+ (requests|lines)",
    re.IGNORECASE,
)
# What a provider says to a key that is good for live calls, but not for files or batches.
_NO_BATCHES = re.compile(r"not.available.(for|on).(your.)?plan|\bscopes?\b|\bbatch|permission_error", re.IGNORECASE)
_RETRY_DELAY = re.compile(r"'retryDelay': '(\d+(?:\.\d+)?)s'")  # Gemini says this in place of a header.
_CODES: dict[str, Cause] = {
    "batch_expired": "expired",
    "batch_cancelled": "cancelled",
    "request_timeout": "server",
    "server_error": "server",
    "rate_limit_exceeded": "rate",
    "token_limit_exceeded": "queue",
    "request_limit_exceeded": "queue",
    "bio_policy": "content",
    "cyber_policy": "content",
    "misalignment_policy_violation": "content",
    "invalid_deployment_type": "no_batches",
    "invalid_model": "model",
    "DeploymentNotFound": "model",
    "model_not_available": "model",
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
    407: "unreachable",  # A proxy wants a password.
    408: "server",
    409: "server",
    410: "not_found",
    413: "too_large",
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
    ran: bool = False  # The model worked on the call, or may have: the answer was a 200 with no usable reply.
    usage: Usage | None = None  # What that answer reported.
    model: str | None = None
    charge: float | None = None  # What the host says it charged, in USD.
    joint_input: int | None = None  # As in a `Reply`.

    @property
    def kind(self) -> Literal["transient", "permanent", "account"]:
        if self.cause in _TRANSIENT:
            return "transient"
        return "permanent" if self.cause in _PERMANENT else "account"


class ProviderError(Exception):
    """One HTTP request failed."""

    def __init__(self, failure: Failure, body: object = None) -> None:
        super().__init__(failure.message)
        self.failure = failure
        self.body = body


def classify(status: int, body: object, retry_after: float | None = None) -> Failure:
    """The failure that an HTTP status and an error body stand for. Status 0 means that none was given."""
    fields = _error_fields(body)
    message = _message(fields)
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
    elif _REGION.search(words):
        cause = "unreachable"
    elif _KEY.search(words):
        cause = "key"
    elif status in (0, 400, 403, 422) and _CONTENT.search(words):
        cause = "content"
    elif status in (0, 400, 422) and _TOO_LARGE.search(words):
        cause = "too_large"
    else:
        cause = _STATUSES.get(status, "request" if status >= 400 else "server")
    if retry_after is None and (delay := _RETRY_DELAY.search(words)):
        retry_after = float(delay[1])
    return Failure(cause, message, status, retry_after)


def _error_fields(body: object) -> Json:
    """The innermost error object. Servers wrap it in `error`, some twice, and some in a list."""
    while True:
        if isinstance(body, list) and len(body) == 1:
            body = body[0]
        elif isinstance(body, dict) and body.get("error"):
            body = body["error"]
        else:
            return body if isinstance(body, dict) else {"message": body or "The provider gave no reason."}


def _message(fields: Json) -> str:
    """An error's message, followed by the cause that a gateway gives beside its own general words."""
    message = str(fields.get("message") or fields.get("detail") or fields or "The provider gave no reason.")
    metadata = fields.get("metadata")
    upstream = metadata.get("raw") if isinstance(metadata, dict) else None
    detail = upstream or fields.get("innererror") or fields.get("detail")
    if isinstance(detail, str):
        with suppress(*MALFORMED):  # It is often the other server's whole answer.
            detail = loads(detail)
    cause = _message(_error_fields(detail)) if detail else ""
    return message if cause in message else f"{message.rstrip('.')}: {cause}"


def refuses_batches(failure: Failure, body: object) -> bool:
    """Whether a failed upload or create means that this key, plan or server has no batch API."""
    if failure.status == 402:  # Mistral's free plan.
        return "access to this service" in failure.message
    if failure.cause not in ("key", "request", "not_found") or _NO_FILE.search(failure.message):
        return False
    said = f"{failure.message} {body}"
    if failure.status in (401, 403):
        return bool(_NO_BATCHES.search(said)) and not _KEY.search(said)
    if failure.status == 404:
        return "model" not in failure.message.lower()
    return failure.status in (405, 501) or "FAILED_PRECONDITION" in said


def is_wrong_address(failure: Failure, model: str) -> bool:
    """Whether a refused live call found no API at its address. A server that lacks only the model says so."""
    said = failure.message.lower()
    about_model = any(word in said for word in ("model", "deployment", "endpoints", model.lower()))
    about_address = bool(_NO_SUCH_URL.search(said)) or not about_model
    return failure.status in (404, 405) and failure.cause != "model" and about_address


def classify_line(status: int, body: object) -> Failure:
    """As `classify`, for one line of a batch: there a rate limit is bad luck, and a 404 is about the model."""
    failure = classify(status, body)
    if failure.cause == "rate":
        return Failure("server", failure.message, status)
    if failure.cause == "not_found":
        return Failure("request", failure.message, status)
    return failure
