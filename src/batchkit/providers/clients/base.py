"""What the engine asks of a host. A client only translates; what to do about a failure is the engine's business."""

import logging
import math
import os
import re
import time
from abc import ABC, abstractmethod
from codecs import BOM_UTF8
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import datetime
from itertools import chain
from typing import IO, Any, ClassVar, NamedTuple

from batchkit.domain.requests import Route
from batchkit.jsonio import Json, loads
from batchkit.providers.accounts import Account
from batchkit.providers.failures import MALFORMED, Failure, ProviderError, classify, refuses_batches
from batchkit.providers.formats import FORMATS, endings
from batchkit.providers.hosts.host import Host
from batchkit.providers.types import Remote, Reply

REQUEST_TIMEOUT = 120.0
LIVE_TIMEOUT = 900.0
_LONGEST_MESSAGE = 2000
_PIECE = 1 << 20
_SHORTEST_SECRET = 6
SHORTEST_SECRET_IN_A_REPLY = 20  # A shorter one may be a placeholder, such as "ollama", that a model also writes.
_PADDING = re.compile(rb"|:.*|(event|id|retry):.*|data: ?\[DONE\]")


log = logging.getLogger(__name__)


class LineResult(NamedTuple):
    """What came of one line of a batch."""

    custom_id: str
    outcome: Reply | Failure


class Client(ABC):
    """One route of one account. Every method that sends a request sends it once, and raises ProviderError."""

    max_calls: ClassVar[int] = 10_000  # Both are well inside each provider's cap, and bound our memory.
    max_bytes: ClassVar[int] = 50_000_000
    labelled: ClassVar[bool] = True  # Whether a batch carries our label, which proves it ours.
    cancel_keeps_work: ClassVar[bool] = True

    def __init__(self, host: Host, route: Route, account: Account) -> None:
        self.host = host
        self.route = route
        self.account = account
        self.format = FORMATS[route.api]
        self.accepted_at = 0.0  # When a request last succeeded, by the monotonic clock. It shows that the key works.

    @abstractmethod
    def line(self, custom_id: str, body: Json) -> bytes:
        """One request as a line of the batch's input."""

    @abstractmethod
    def upload(self, label: str, lines: IO[bytes]) -> str | None:
        """Upload the input, if the provider takes a file, and return its id. This costs nothing."""

    @abstractmethod
    def create(self, label: str, lines: IO[bytes], file_id: str | None, timeout: float) -> str:
        """Create the batch and return its id. This is the request that spends money."""

    @abstractmethod
    def poll(self, batch_id: str) -> Remote: ...

    @abstractmethod
    def recent(self, since: float) -> Iterator[Remote]:
        """The account's batches, over all pages. Those created before `since` may be left out."""

    @abstractmethod
    def download(self, remote: Remote, sink: IO[bytes]) -> None:
        """Write every result line of an ended batch."""

    @abstractmethod
    def outcome(self, line: Json) -> LineResult:
        """A result line's id, and what came of it."""

    def outcomes(self, line: Json, asked: int) -> list[Reply | Failure]:
        """What came of a line that asked for several answers. There may be fewer, and they share its usage."""
        lines = self.one_by_one(line)[:asked]
        if not lines:  # The request failed as a whole, and so did each of its calls.
            lines = [line] * asked
        whole = [self.outcome(each).outcome for each in lines]
        shared: list[Reply | Failure] = []
        for index, outcome in enumerate(whole):
            usage = outcome.usage
            if usage is None or len(whole) == 1:
                shared.append(outcome)
            else:
                shared.append(replace(outcome, usage=usage.share(index, len(whole)), joint_input=usage.input))
        return shared

    def one_by_one(self, line: Json) -> list[Json]:
        """A result line once for each answer in it, if the provider can give several."""
        return []

    @abstractmethod
    def cancel(self, batch_id: str) -> None: ...

    @abstractmethod
    def discard(self, label: str, file_id: str | None) -> None:
        """Delete our upload. Without `file_id`, it is found by its label."""

    @abstractmethod
    def call(self, body: Json) -> bytes:
        """Make one live call, and return the raw body of its answer."""

    def read(self, body: Json) -> Reply | Failure:
        """Read a successful answer. It has been paid for, so only one that plainly holds no reply is asked again."""
        if not body:
            return endings.no_reply()
        try:
            outcome = self.format.read(body)
        except MALFORMED as error:
            return _unreadable(error)
        if self.host.charge:
            charge = self.reported_charge(body.get("usage"))
            if charge or outcome.usage:  # A charge of nothing beside counts of nothing says only that none were made.
                outcome = replace(outcome, charge=charge)
        if self.host.routes and isinstance(outcome, Reply):
            provider = body.get("provider")
            outcome.served_by = provider if isinstance(provider, str) and provider.isprintable() else None
        return outcome

    def reported_charge(self, usage: Any) -> float | None:
        """What the host says it charged, in USD. None if it does not say, or says what cannot be so."""
        try:
            charge = self.host.charge(usage) if self.host.charge else None
        except MALFORMED:
            return None
        return float(charge) if isinstance(charge, int | float) and 0 <= charge < math.inf else None

    def read_live(self, raw: bytes) -> Reply | Failure:
        """Read the bytes that `call` returned."""
        try:
            body = _json_in(raw)
        except MALFORMED as error:
            return _unreadable(error)
        return self.read(body)

    def refused(self, failure: Failure, body: object) -> Reply | Failure:
        """What an error answer to a call comes to. Some providers report the model's own slips that way."""
        return failure

    def scrubbed(self, failure: Failure) -> Failure:
        """Servers quote the key back when they reject it."""
        message = self.without_key(failure.message.encode(errors="replace")).decode()
        return replace(failure, message=message[:_LONGEST_MESSAGE])

    def without_key(self, raw: bytes, shortest: int = _SHORTEST_SECRET) -> bytes:
        for secret in self.account.secrets:
            if len(secret) >= shortest:
                raw = raw.replace(secret.encode(), b"[key]")
        return raw

    def http_options(self) -> dict[str, Any]:
        """What each SDK's HTTP client is made with. A server on this machine is reached without a proxy."""
        return {"trust_env": not self.account.loopback, "event_hooks": {"response": [self._log_answer]}}

    def _log_answer(self, response: Any) -> None:
        """Only the path is logged, since a header, a query or the rest of an address may hold a secret."""
        request, route = response.request, self.route
        path = self.without_key(request.url.path.encode()).decode()
        log.debug("%s/%s: %s %s answered %d", route.provider, route.model, request.method, path, response.status_code)

    @contextmanager
    def translated(self) -> Iterator[None]:
        """Turn what the SDKs and their HTTP libraries raise into ProviderError."""
        try:
            yield
        except Exception as error:
            failure, body = _failure(error)
            if failure is None:
                raise
            failure = self.scrubbed(failure)
            log.debug("%s/%s: %s failure: %s", self.route.provider, self.route.model, failure.cause, failure.message)
            raise ProviderError(failure, body) from None
        self.accepted_at = time.monotonic()

    @contextmanager
    def submitting(self) -> Iterator[None]:
        """As `translated`, for an upload or a create: there a refusal may be of batches as such."""
        try:
            with self.translated():
                yield
        except ProviderError as error:
            if refuses_batches(error.failure, error.body):
                raise ProviderError(replace(error.failure, cause="no_batches"), error.body) from None
            raise


def _json_in(raw: bytes) -> Any:
    """The JSON of a live answer, or None if there is none. Gateways pad it as an event stream while they wait."""
    with suppress(ValueError):
        return loads(raw)
    lines = (line.strip() for line in raw.replace(BOM_UTF8, b"", 1).split(b"\n"))
    payload = b"\n".join(line.removeprefix(b"data:") for line in lines if not _PADDING.fullmatch(line))
    return loads(payload) if payload else None


def _unreadable(error: Exception) -> Failure:
    return Failure("unreadable", f"The reply is not in the form that this API documents: {error!r}", ran=True)


def seconds(timestamp: object) -> float | None:
    """A provider's time, which is in seconds or in ISO form. None for anything else."""
    if isinstance(timestamp, str):
        with suppress(ValueError):
            return datetime.fromisoformat(timestamp).timestamp()
    return timestamp if isinstance(timestamp, int | float) else None


def inline_body(opening: bytes, lines: IO[bytes], closing: bytes) -> tuple[Iterator[bytes], int]:
    """A batch's lines as the items of a JSON list between `opening` and `closing`: its pieces, and its size."""
    size = lines.seek(0, os.SEEK_END) - 1  # Less the last newline; the others become commas.
    lines.seek(0)
    pieces = (lines.read(min(_PIECE, size - start)).replace(b"\n", b",") for start in range(0, size, _PIECE))
    return chain([opening], pieces, [closing]), len(opening) + size + len(closing)


def _retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds that a server asks to be left for. OpenAI and Azure also give them unrounded."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        wait = headers.get(name, "")
        if wait.replace(".", "", 1).isdecimal():
            return float(wait) * unit
    return None


def _failure(error: Exception) -> tuple[Failure | None, object]:
    # The four SDKs and two HTTP libraries share no base class, but they agree on these names and attributes.
    response: Any = getattr(error, "response", None)
    if status := getattr(response, "status_code", None):
        body = getattr(error, "body", None) or getattr(error, "details", None) or str(error)
        return classify(status, body, _retry_after(response.headers)), body
    cause = error.__cause__ or error
    names = {kind.__name__ for raised in (error, cause) for kind in type(raised).__mro__}
    if names & {"ProxyError", "SOCKSError"}:
        return Failure("unreachable", f"Cannot connect through the proxy that the environment names: {cause}"), None
    if names & {"ConnectError", "ConnectTimeout", "PoolTimeout", "UnsupportedProtocol", "LocalProtocolError"}:
        return Failure("unreachable", f"Cannot connect: {cause}"), None
    if names & {"APIConnectionError", "HTTPError", "StreamError"}:
        return Failure("connection", f"The connection broke: {str(cause) or type(cause).__name__}"), None
    if isinstance(error, MALFORMED):  # A proxy's page, say, where JSON was due.
        return Failure("connection", f"The answer could not be read: {error!r}"), None
    return None, None
