"""What all providers share: accounts' files and batches, the passing of time, and the faults in both."""

import math
import threading
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable
from random import Random
from typing import TypeVar

from batchkit.jsonio import Json
from batchkit.simulator.batches import Batch, Blob, File, Line, Outcome
from batchkit.simulator.billing import Biller, check_credit, check_plan
from batchkit.simulator.calls import Endpoint, Prompt, Rejected
from batchkit.simulator.config import Config, Faults
from batchkit.simulator.wire import Dropped, Request, Response, encode

DAY = 86_400
RESULTS_KEPT = {"anthropic": 29 * DAY, "google": 42 * DAY, "mistral": math.inf}
SERVER_ERROR = "The server had an error while processing your request."
Owned = TypeVar("Owned", Batch, File)


class Backend:
    """Callers hold `lock`, and call `advance` before they look at anything."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self.lock = threading.RLock()
        self.biller = Biller(config)
        self.batches: dict[str, Batch] = {}
        self.files: dict[str, File] = {}
        self.cancels: list[str] = []
        self.peak_live = 0
        self.peak_live_at: Counter[str] = Counter()
        self.closed = False
        self._live: Counter[str] = Counter()
        self._last_minute: defaultdict[tuple[str, str], deque[float]] = defaultdict(deque)  # by provider and key
        self._running: list[Batch] = []
        self._is_advancing = False
        self._rng = Random(f"faults {config.seed}")
        self._no_faults = Faults()

    def faults(self, provider: str) -> Faults:
        return self.config.faults_at(provider)

    def new_id(self, prefix: str, length: int = 24) -> str:
        return f"{prefix}{self._rng.getrandbits(4 * length):0{length}x}"

    def live(self, request: Request, endpoint: Endpoint, body: Json, context: str = "") -> Json:
        faults = self.faults(request.provider)
        check_credit(faults, request.provider, "live")
        if faults.rpm is not None:
            self._check_rate(request, faults.rpm)
        prompt = endpoint.parse(request.provider, body, context)
        if isinstance(prompt, Rejected):
            raise prompt
        prompt.headers = {name.lower(): value for name, value in request.headers.items()}
        if prompt.flex and faults.strikes("flex_shed"):
            status = {"google": 503, "groq": 498}.get(request.provider, 429)
            raise Rejected(status, "Flex capacity is short. Try again later.", "resource_unavailable")
        self._live[request.provider] += 1
        self.peak_live = max(self.peak_live, self._live.total())
        self.peak_live_at |= self._live
        if faults.live_seconds:
            self.lock.release()
            time.sleep(faults.live_seconds)
            self.lock.acquire()
        self._live[request.provider] -= 1
        answer = self.biller.answer(endpoint, prompt, request.key, self.config.clock())
        if faults.strikes("live_billed_504"):
            raise Rejected(504, "The gateway timed out waiting for the model.")
        if faults.strikes("live_billed_dropped"):
            raise Dropped
        request.kept_alive = faults.strikes("keep_alive")
        return answer

    def _check_rate(self, request: Request, rpm: int) -> None:
        """Admit a call if fewer than `rpm` were admitted in the last minute."""
        now, admitted = self.config.clock(), self._last_minute[request.provider, request.key]
        while admitted and admitted[0] <= now - 60:
            admitted.popleft()
        if len(admitted) >= rpm:
            wait = math.ceil(admitted[-rpm] + 60 - now) if rpm else 60
            message = f"Rate limit reached for requests per minute. Limit: {rpm}. Please try again in {wait}s."
            raise Rejected(429, message, "rate_limit_exceeded", retry_after=wait)
        admitted.append(now)

    # Files

    def add_file(self, request: Request, file_id: str, name: str, content: Blob) -> File:
        quota = self.faults(request.provider).storage_bytes
        if quota is not None and sum(f.content.size for f in self.owned(self.files, request)) + content.size > quota:
            content.close()
            status = 429 if request.provider == "google" else 400
            raise Rejected(status, "You have exceeded your file storage quota.", "storage_quota_exceeded")
        file = self.files[file_id] = File(
            file_id, request.provider, request.key, name, self.config.clock(), True, content
        )
        return file

    def input_file(self, request: Request, file_id: str) -> bytes:
        file = self.files.get(file_id)
        if not file or not self._owns(request, file) or self.faults(request.provider).strikes("upload_not_found"):
            status = 404 if request.provider == "mistral" else 400
            raise Rejected(
                status, f"Cannot find file {file_id}: it was not found, or you lack access.", "invalid_request"
            )
        if self.pending(file):
            message = f"The input file '{file_id}' is in 'pending' state. Only 'Processed' files are accepted."
            raise Rejected(400, message, "invalidPayload")
        return file.content.read()

    def pending(self, file: File) -> bool:
        """Whether Azure is still processing an upload."""
        ready_at = file.created_at + self.faults(file.provider).upload_pending_seconds
        return file.provider == "azure" and file.uploaded and self.config.clock() < ready_at

    def file(self, request: Request, file_id: str) -> File:
        file = self.files.get(file_id)
        if not file or not self._owns(request, file) or (not file.uploaded and self.results_gone(file)):
            raise Rejected(404, f"No such File object: {file_id}")
        return file

    def delete_file(self, request: Request, file_id: str) -> None:
        file = self.file(request, file_id)
        if self.faults(request.provider).strikes("delete_fails"):
            raise Rejected(500, SERVER_ERROR)
        self.files.pop(file.id).content.close()

    def results_gone(self, item: Batch | File) -> bool:
        age = self.config.clock() - item.created_at
        return self.faults(item.provider).results_deleted or age > RESULTS_KEPT.get(item.provider, 30 * DAY)

    def download(self, request: Request, content: Blob) -> Response:
        broken = self.faults(request.provider).strikes("download_broken")
        return Response(content.read(), headers={"Content-Type": "application/octet-stream"}, broken=broken)

    # Finding things

    def _owns(self, request: Request, item: Batch | File) -> bool:
        return item.provider == request.provider and item.key == request.key

    def owned(self, items: dict[str, Owned], request: Request) -> list[Owned]:
        """Newest first."""
        return [item for item in reversed(items.values()) if self._owns(request, item)]

    def batch(self, request: Request, batch_id: str) -> Batch:
        batch = self.batches.get(batch_id)
        hidden = self.faults(request.provider).strikes("batch_not_found")
        if not batch or batch.deleted or hidden or not self._owns(request, batch):
            raise Rejected(404, f"No batch found with id '{batch_id}'.")
        return batch

    def listed(self, request: Request) -> list[Batch]:
        now = self.config.clock()
        return [batch for batch in self.owned(self.batches, request) if not batch.deleted and batch.listed_at <= now]

    def page(self, items: list[Owned], after: str, limit: int) -> tuple[list[Owned], bool]:
        """The items that follow the id `after`, and whether more follow them."""
        ids = [item.id for item in items]
        if after and after not in ids:
            raise Rejected(400, f"Invalid page cursor '{after}'.")
        start = ids.index(after) + 1 if after else 0
        end = start + min(limit, self.config.page_size or limit)
        return items[start:end], end < len(items)

    # Creating a batch

    def caps(self, requests: int, megabytes: int) -> tuple[int, int]:
        return self.config.max_batch_requests or requests, self.config.max_batch_bytes or megabytes * 1_000_000

    def create(self, batch: Batch, lines: list[Line], view: Callable[[Batch], Json], window: float = DAY) -> Json:
        """Accept a batch, and give its first view, unless a fault gets in the way of either."""
        faults = self.faults(batch.provider)
        check_plan(faults, batch.provider)
        check_credit(faults, batch.provider, "create")
        if faults.strikes("create_refused_500"):
            raise Rejected(500, SERVER_ERROR)
        batch.size = len(lines)
        batch.tokens = sum(prompt.input_tokens for _, prompt in lines if isinstance(prompt, Prompt))
        self._check_queue(batch, faults)
        if faults.strikes("stranger_at_create"):
            self.add_stranger(batch, batch.size)
        self.biller.ledger.batches += 1
        self._start(batch, lines, faults, window)
        first_view = view(batch)
        self.advance()
        if faults.strikes("create_accepted_500"):
            raise Rejected(500, SERVER_ERROR)
        if faults.strikes("create_accepted_dropped"):
            raise Dropped
        return first_view

    def add_stranger(self, like: Batch, size: int) -> Batch:
        """Somebody else's batch in the same account. It is not billed."""
        details: Json = {
            **like.details,
            "metadata": None,
            "displayName": "another job",
            "input_file_id": self.new_id("file-"),
        }
        batch = Batch(self.new_id(like.id[:-24]), like.provider, like.key, like.endpoint, like.render, details)
        batch.size, batch.stranger, batch.errors = size, True, like.errors and Blob()
        dimensions = 8 if "embed" in details["model"] else None
        prompt = Prompt(like.provider, details["model"], {}, messages=[("user", "Hello")], blocks=["Hello"])
        prompt.dimensions = dimensions
        self._start(batch, [(f"request-{index}", prompt) for index in range(size)], self._no_faults, DAY)
        return batch

    def _check_queue(self, batch: Batch, faults: Faults) -> None:
        queued = [b for b in self._running if (b.provider, b.key) == (batch.provider, batch.key) and not b.failure]
        model, limit = batch.details["model"], faults.queue_tokens
        tokens = batch.tokens + sum(other.tokens for other in queued if other.details["model"] == model)
        too_long = limit is not None and tokens > limit and batch.provider not in ("anthropic", "groq")
        if limit is not None and too_long and batch.provider not in ("google", "mistral", "openrouter"):
            message = _queue_full(batch.provider, model, limit)
            batch.failure = batch.failure or Rejected(400, message, "token_limit_exceeded")
            return
        most_batches = faults.queue_batches or (100 if batch.provider == "google" else math.inf)
        too_many = batch.size + sum(other.size for other in queued) > (faults.queue_requests or math.inf)
        if too_long or too_many or len(queued) >= most_batches:
            generic = "You exceeded your current quota, please check your plan and billing details."
            specific = "This batch would exceed your limit on batch requests in the processing queue."
            raise Rejected(429, generic if batch.provider == "google" else specific, "rate_limit_exceeded")

    def _start(self, batch: Batch, lines: list[Line], faults: Faults, window: float) -> None:
        now, seconds = self.config.clock(), self.config.batch_seconds
        batch.created_at, batch.listed_at, batch.ends_at = now, now + faults.list_delay, now
        if self.config.record:
            batch.custom_ids = [custom_id for custom_id, _ in lines]
        self.batches[batch.id] = batch
        self._running.append(batch)
        if batch.failure:
            batch.ends_as = "failed"
            return
        count = len(lines)
        order = self._rng.sample(lines, count)
        if self.config.repeatable:
            order = lines
        elif order[0] is lines[0]:
            order.reverse()  # Never the order of the input, however few the lines.
        times = [now + seconds * (index + 1) / count for index in range(count)]
        if faults.strikes("stall"):
            stalled = math.ceil(count * faults.stall_share)
            times[count - stalled :] = [now + max(seconds, faults.stall_seconds)] * stalled
        batch.ends_at = times[-1]
        if batch.ends_at > now + window:
            batch.ends_at, batch.ends_as = now + window, "expired"
        for fault, ending in (("expire", "expired"), ("cancel_outside", "cancelled")):
            if faults.strikes(fault):
                batch.ends_as = ending
                times[count // 2 :] = [math.inf] * (count - count // 2)
        batch.loses_output = faults.strikes("no_output_file") or batch.ends_as in batch.gives_nothing_if
        batch.wrong_counts = faults.strikes("wrong_counts")
        batch.waiting = deque(zip(times, order, strict=True))

    # Time

    def cancel(self, batch: Batch) -> None:
        self.cancels.append(batch.id)
        if batch.ended_at is None and batch.cancelled_at is None:
            batch.cancelled_at = self.config.clock()
            batch.ends_at = batch.cancelled_at + (0 if batch.provider == "google" else self.config.cancel_seconds)
            batch.ends_as = "cancelled"

    def advance(self) -> None:
        """Finish, and bill, every line whose time has come."""
        if self._is_advancing:  # A `reply` callback is reading the ledger. Its own batch must not end without it.
            return
        self._is_advancing = True
        try:
            self._advance()
        finally:
            self._is_advancing = False

    def _advance(self) -> None:
        now = self.config.clock()
        for batch in list(self._running):
            faults = self._no_faults if batch.stranger else self.faults(batch.provider)
            if faults.frozen_jobs and batch.cancelled_at is None:
                batch.frozen = True
                continue
            if batch.frozen and batch.cancelled_at is None:  # It thaws, and does what was due.
                batch.frozen = False
            until = min(now, batch.ends_at if batch.cancelled_at is None else batch.cancelled_at)
            while batch.waiting and batch.waiting[0][0] <= until and not batch.frozen:
                finished_at, line = batch.waiting.popleft()
                self._finish(batch, line, finished_at, faults)
            if now >= batch.ends_at and batch.ended_at is None:
                self._end(batch)

    def _finish(self, batch: Batch, line: Line, now: float, faults: Faults) -> None:
        (custom_id, prompt), chance = line, self._rng.random
        missing, garbled = chance() < faults.line_missing, chance() < faults.line_not_json
        lost = missing or garbled or batch.loses_output
        outcome: Outcome
        try:
            check_credit(faults, batch.provider, "line")
            if isinstance(prompt, Rejected):
                raise prompt
            if chance() < faults.line_error:
                raise Rejected(500, SERVER_ERROR)
            if chance() < faults.line_status_0:
                raise Rejected(0, "")
            billed = not batch.stranger and (faults.bill_lost or not lost)
            outcome = self.biller.answer(batch.endpoint, prompt, batch.key, now, batch.id, custom_id, billed)
            if faults.line_unreadable and chance() < faults.line_unreadable:
                outcome = {"result": outcome}
        except Rejected as rejected:
            outcome = rejected.with_traceback(None)
        failed = isinstance(outcome, Rejected)
        # Real batches have counted a line with status 0 as a success.
        batch.counts["errored" if isinstance(outcome, Rejected) and outcome.status else "succeeded"] += 1
        if missing or (batch.loses_output and not failed):
            return
        data = encode(batch.render(custom_id, outcome)) + b"\n"
        target = batch.errors if failed and batch.errors else batch.output
        target.append(data[: len(data) // 2] + b"\n" if garbled else data)
        if not garbled and chance() < faults.line_repeated:
            target.append(data)
        if chance() < faults.line_unknown:
            target.append(encode(batch.render(self.new_id("unknown-"), outcome)) + b"\n")

    def _end(self, batch: Batch) -> None:
        batch.state, batch.ended_at = batch.ends_as, batch.ends_at
        self._running.remove(batch)
        while batch.waiting:
            _, (custom_id, _) = batch.waiting.popleft()
            batch.counts[batch.state] += 1
            if batch.provider not in ("google", "mistral", "openrouter"):
                (batch.errors or batch.output).append(encode(batch.render(custom_id, batch.state)) + b"\n")
        if batch.provider == "anthropic" or batch.details.get("inline"):
            return
        for role, content in (("output_file_id", batch.output), ("error_file_id", batch.errors)):
            if content and content.size and not (batch.provider == "google" and batch.loses_output):
                file_id = self.new_id("batch-", 36) if batch.provider == "google" else self.new_id("file-")
                self.files[file_id] = File(file_id, batch.provider, batch.key, role, batch.ends_at, False, content)
                batch.details[role] = file_id

    def close(self) -> None:
        self.closed = True
        for file in self.files.values():
            file.content.close()
        for batch in self.batches.values():
            batch.output.close()


def _queue_full(provider: str, model: str, limit: int) -> str:
    if provider == "azure":
        scale, letter = (1e9, "B") if limit >= 1e9 else (1e6, "M") if limit >= 1e6 else (1e3, "K")
        return (
            f"The number of enqueued tokens has surpassed the configured limit of {limit / scale:g}{letter} for the "
            f"deployment '{model}'. Please either increase the limit or try again once the current jobs have finished."
        )
    return (
        f"Enqueued token limit reached for {model} in organization org-simulated. Limit: {limit:,} enqueued "
        "tokens. Please try again once some in_progress batches have been completed."
    )
