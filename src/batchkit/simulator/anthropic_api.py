"""Anthropic's routes."""

import re
from functools import partial

from batchkit.jsonio import Json
from batchkit.simulator.anthropic_calls import EXTRA, MESSAGES
from batchkit.simulator.backend import DAY, Backend
from batchkit.simulator.batches import Batch, Line, Outcome
from batchkit.simulator.calls import Rejected, names, only, require
from batchkit.simulator.wire import Request, Response, Route, rfc3339

CUSTOM_ID = re.compile(r"[a-zA-Z0-9_-]{1,64}")
LINE_FIELDS = names("custom_id params")
ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    504: "timeout_error",
    529: "overloaded_error",
}


class AnthropicApi:
    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self.routes: list[Route] = [
            ("POST", "/v1/messages", self.message),
            ("POST", "/v1/messages/batches", self.create),
            ("GET", "/v1/messages/batches", self.list_batches),
            ("GET", "/v1/messages/batches/([^/]+)", self.get),
            ("DELETE", "/v1/messages/batches/([^/]+)", self.delete),
            ("POST", "/v1/messages/batches/([^/]+)/cancel", self.cancel),
            ("GET", "/v1/messages/batches/([^/]+)/results", self.results),
        ]

    def refuse_key(self, key: str) -> Rejected:
        return Rejected(401, "invalid x-api-key" if key else "x-api-key header is required")

    def error(self, rejected: Rejected) -> Json:
        error: Json = {"type": ERROR_TYPES.get(rejected.status, "api_error"), "message": rejected.message}
        if rejected.code == "enforced_spend_limit_reached":
            error["details"] = {"error_code": rejected.code}
        return {"type": "error", "error": error, "request_id": self.backend.new_id("req_")}

    def new_batch(self, provider: str, key: str) -> Batch:
        details = {"model": "claude-haiku-4-5"}  # Only a stranger's lines need one: ours name their own.
        return Batch(self.backend.new_id("msgbatch_"), provider, key, MESSAGES, self._line, details)

    def _line(self, custom_id: str, outcome: Outcome) -> Json:
        result: Json
        if isinstance(outcome, str):
            result = {"type": "canceled" if outcome == "cancelled" else outcome}
        elif isinstance(outcome, Rejected):
            result = {"type": "errored", "error": self.error(outcome)}
        else:
            result = {"type": "succeeded", "message": outcome}
        return {"custom_id": custom_id, "result": result}

    def _version(self, request: Request) -> str:
        version = request.headers.get("anthropic-version", "")
        require(re.fullmatch(r"\d{4}-\d\d-\d\d", version), "anthropic-version: header is required, and must be a date")
        return version

    def message(self, request: Request) -> Json:
        return self.backend.live(request, MESSAGES, request.json(), self._version(request))

    def create(self, request: Request) -> Json:
        most_requests, most_bytes = self.backend.caps(100_000, 256)
        if len(request.body) > most_bytes:
            raise Rejected(413, "Request exceeds the maximum allowed number of bytes.")
        body, version = request.json(), self._version(request)
        only(body, names("requests"), EXTRA)
        require(0 < len(body["requests"]) <= most_requests, f"requests: List should have 1 to {most_requests} items")
        lines: list[Line] = []
        for index, item in enumerate(body["requests"]):
            only(item, LINE_FIELDS, "requests." + EXTRA)
            if not CUSTOM_ID.fullmatch(item["custom_id"]):
                raise Rejected(400, f"requests.{index}.custom_id: String should match pattern '^{CUSTOM_ID.pattern}$'")
            prompt = MESSAGES.parse(request.provider, item["params"], version)
            if "speed" in item["params"]:
                prompt = Rejected(400, "speed: not supported in a batch")
            lines.append((item["custom_id"], prompt))
        require(len(dict(lines)) == len(lines), "requests: `custom_id`s must be unique within a batch")
        return self.backend.create(self.new_batch(request.provider, request.key), lines, partial(self._view, request))

    def _view(self, request: Request, batch: Batch) -> Json:
        ended = batch.ended_at is not None
        outcomes = {"succeeded": "succeeded", "errored": "errored", "canceled": "cancelled", "expired": "expired"}
        counts = {name: batch.reported(outcome) if ended else 0 for name, outcome in outcomes.items()}
        return {
            "id": batch.id,
            "type": "message_batch",
            "processing_status": "ended" if ended else "in_progress" if batch.cancelled_at is None else "canceling",
            "request_counts": {"processing": 0 if ended else batch.size, **counts},
            "created_at": rfc3339(batch.created_at),
            "expires_at": rfc3339(batch.created_at + DAY),
            "ended_at": rfc3339(batch.ended_at),
            "cancel_initiated_at": rfc3339(batch.cancelled_at),
            "archived_at": rfc3339(self.backend.config.clock()) if ended and self.backend.results_gone(batch) else None,
            "results_url": f"{request.base_url}/v1/messages/batches/{batch.id}/results" if ended else None,
        }

    def get(self, request: Request, batch_id: str) -> Json:
        return self._view(request, self.backend.batch(request, batch_id))

    def list_batches(self, request: Request) -> Json:
        limit, before = int(request.param("limit", "20")), request.param("before_id")
        require(1 <= limit <= 1000, "limit: Input should be from 1 to 1000")
        batches, step = self.backend.listed(request), -1 if before else 1
        page, more = self.backend.page(batches[::step], before or request.param("after_id"), limit)
        data = [self._view(request, batch) for batch in page[::step]]
        first, last = (data[0]["id"], data[-1]["id"]) if data else (None, None)
        return {"data": data, "has_more": more, "first_id": first, "last_id": last}

    def cancel(self, request: Request, batch_id: str) -> Json:
        batch = self.backend.batch(request, batch_id)
        self.backend.cancel(batch)
        require(batch.ended_at is None, f"Batch {batch_id} cannot be canceled, as it has already ended.")
        return self._view(request, batch)

    def delete(self, request: Request, batch_id: str) -> Json:
        batch = self.backend.batch(request, batch_id)
        require(batch.ended_at is not None, f"Batch {batch_id} cannot be deleted while it is processing.")
        batch.deleted = True
        batch.output.close()
        return {"id": batch_id, "type": "message_batch_deleted"}

    def results(self, request: Request, batch_id: str) -> Response:
        batch = self.backend.batch(request, batch_id)
        require(batch.ended_at is not None, f"Batch {batch_id} has no results yet.")
        if self.backend.results_gone(batch):
            raise Rejected(404, f"The results of batch {batch_id} are no longer available.")
        return self.backend.download(request, batch.output)
