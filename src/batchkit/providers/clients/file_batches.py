"""The batch API that OpenAI defined and others copied: upload a file, create a batch, download two files."""

from abc import abstractmethod
from codecs import BOM_UTF8
from collections.abc import Iterator
from typing import IO, Any, ClassVar

from batchkit.jsonio import Json, dumps, loads
from batchkit.providers.clients.base import LIVE_TIMEOUT, Client, LineResult, seconds
from batchkit.providers.failures import classify, classify_line
from batchkit.providers.formats import chat
from batchkit.providers.types import BatchError, Remote

_PIECE = 1 << 16


class FileBatches(Client):
    sdk: Any  # The OpenAI and Groq SDKs agree on everything used here, but share no types.
    response_type: ClassVar[type]
    prefix: ClassVar[str] = ""  # What the SDK's base URL lacks of the path to the API.

    @abstractmethod
    def next_page(self, page: Json) -> Json | None:
        """The query for the page after this one."""

    @property
    def batch_endpoint(self) -> str:
        """The API that a batch is created for."""
        return self.format.path

    def line(self, custom_id: str, body: Json) -> bytes:
        return dumps({"custom_id": custom_id, "method": "POST", "url": self.format.path, "body": body})

    def upload(self, label: str, lines: IO[bytes]) -> str | None:
        lines.seek(0)
        file = (f"{label}.jsonl", lines, "application/jsonl")
        with self.submitting():
            response = self.sdk.files.with_raw_response.create(file=file, purpose="batch")
            return str(loads(response.http_response.content)["id"])

    def create(self, label: str, lines: IO[bytes], file_id: str | None, timeout: float) -> str:
        with self.submitting():
            response = self.sdk.batches.with_raw_response.create(
                input_file_id=file_id,
                endpoint=self.batch_endpoint,
                completion_window="24h",
                metadata={"batchkit": label},
                timeout=timeout,
            )
            return str(loads(response.http_response.content)["id"])

    def poll(self, batch_id: str) -> Remote:
        with self.translated():
            return remote_of(loads(self.sdk.batches.with_raw_response.retrieve(batch_id).http_response.content))

    def recent(self, since: float) -> Iterator[Remote]:
        # The order of the list is not documented, so no page is skipped.
        with self.translated():
            yield from map(remote_of, self.listed("/batches"))

    def download(self, remote: Remote, sink: IO[bytes]) -> None:
        for file_id in remote.files:
            with self.translated(), self.sdk.files.with_streaming_response.content(file_id) as response:
                pieces = response.iter_bytes(_PIECE)
                sink.write(next(pieces, b"").removeprefix(BOM_UTF8))
                sink.writelines(pieces)
            sink.write(b"\n")

    def outcome(self, line: Json) -> LineResult:
        response = line.get("response") or {}
        status, body = response.get("status_code") or 0, response.get("body") or {}
        if status == 200 and (body or not line.get("error")):
            return LineResult(line["custom_id"], self.read(body))
        error = line.get("error") or body or None
        return LineResult(line["custom_id"], self.refused(classify_line(status, error), error))

    def one_by_one(self, line: Json) -> list[Json]:
        response = line.get("response") or {}
        body = response.get("body")
        bodies = chat.one_by_one(body) if isinstance(body, dict) else []
        return [line | {"response": response | {"body": each}} for each in bodies]

    def cancel(self, batch_id: str) -> None:
        with self.translated():
            self.sdk.batches.with_raw_response.cancel(batch_id)

    def discard(self, label: str, file_id: str | None) -> None:
        named = (file["id"] for file in self.listed("/files") if file.get("filename") == f"{label}.jsonl")
        for found in [file_id] if file_id else list(named):
            with self.translated():
                self.sdk.files.with_raw_response.delete(found)

    def call(self, body: Json) -> bytes:
        path = self.prefix + self.format.path.removeprefix("/v1")
        with self.translated():
            options = {"timeout": LIVE_TIMEOUT}
            return bytes(self.sdk.post(path, content=dumps(body), cast_to=self.response_type, options=options).content)

    def get(self, path: str, **query: object) -> Json:
        response = self.sdk.get(self.prefix + path, cast_to=self.response_type, options={"params": query})
        answer: Json = loads(response.content)
        return answer

    def listed(self, path: str) -> Iterator[Json]:
        """The items of a list, over all of its pages."""
        query: Json | None = {}
        while query is not None:
            with self.translated():
                page = self.get(path, **query)
                items, query = page["data"] or [], self.next_page(page)
            yield from items


def batch_error(error: Json) -> BatchError:
    line = error.get("line")
    return BatchError(classify(400, error), line if isinstance(line, int) else None)


def remote_of(batch: Json) -> Remote:
    """A batch object in OpenAI's form."""
    status, counts = batch["status"].lower(), batch.get("request_counts") or {}
    ended = status in ("completed", "failed", "expired", "cancelled")
    errors = batch.get("errors") or []  # Groq gives a bare list.
    return Remote(
        id=batch["id"],
        ended=ended,
        created_at=seconds(batch.get("created_at")),
        ended_at=seconds(batch.get("completed_at")),
        label=(batch.get("metadata") or {}).get("batchkit"),
        size=counts.get("total"),
        finished=(counts.get("completed") or 0) + (counts.get("failed") or 0),
        succeeded=counts.get("completed"),
        ending=status if ended else "completed",
        files=tuple(file_id for key in ("output_file_id", "error_file_id") if (file_id := batch.get(key))),
        errors=tuple(map(batch_error, errors if isinstance(errors, list) else errors.get("data") or ())),
        input_file=batch.get("input_file_id") or None,
    )
