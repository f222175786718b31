"""A chat server that does almost no work, so that it does not hold its clients back. `benchmarks.live` runs it."""

import asyncio
import json
import math
import random
import re
import sys
import time

from benchmarks import limits

REPLY = {
    "id": "chatcmpl-1",
    "object": "chat.completion",
    "created": 1,
    "model": "small",
    "choices": [{"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": "A word. " * 75}}],
    "usage": {"prompt_tokens": 30, "completion_tokens": 150, "total_tokens": 180},
}
REFUSAL = {"error": {"message": "Rate limit reached for requests.", "code": "rate_limit_exceeded"}}
ERROR = {"error": {"message": "The server had an error."}}
LENGTH = re.compile(rb"content-length: (\d+)", re.IGNORECASE)


def response(status, body, headers=""):
    content = json.dumps(body)
    head = f"HTTP/1.1 {status}\r\nContent-Type: application/json\r\nContent-Length: {len(content)}\r\n{headers}\r\n"
    return (head + content).encode()


class Server:
    def __init__(self, seconds, limit, retry_after, errors):
        name, *arguments = limit
        self.seconds, self.limit, self.retry_after = seconds, getattr(limits, name)(*arguments), retry_after
        self.reply = response("200 OK", REPLY)
        self.errors, self.draws = errors, random.Random(0)
        self.began = self.ended = None
        self.in_flight = self.peak = self.answered = self.refused = 0

    async def answer(self):
        self.began = self.began or time.monotonic()
        if self.draws.random() < self.errors:
            return response("500 Internal Server Error", ERROR)
        wait = self.limit(time.monotonic() - self.began, self.in_flight)
        if wait is not None:
            self.refused += 1
            header = f"Retry-After: {math.ceil(wait)}\r\n" if self.retry_after else ""
            return response("429 Too Many Requests", REFUSAL, header)
        self.in_flight += 1
        self.peak = max(self.peak, self.in_flight)
        await asyncio.sleep(self.seconds)
        self.in_flight -= 1
        self.answered += 1
        self.ended = time.monotonic()
        return self.reply

    async def serve(self, reader, writer):
        try:
            while True:
                head = await reader.readuntil(b"\r\n\r\n")
                await reader.readexactly(int(LENGTH.search(head)[1]))
                writer.write(await self.answer())
        except (asyncio.IncompleteReadError, ConnectionError):
            writer.close()

    async def run(self):
        """Print the address, serve until the input closes, and print what was counted."""
        listener = await asyncio.start_server(self.serve, "127.0.0.1", 0, backlog=1024)
        print(f"http://127.0.0.1:{listener.sockets[0].getsockname()[1]}/v1", flush=True)
        await asyncio.to_thread(sys.stdin.read)
        counts = {"answered": self.answered, "refused": self.refused, "peak": self.peak}
        print(json.dumps(counts | {"seconds": self.ended - self.began}))


if __name__ == "__main__":
    asyncio.run(Server(**json.loads(sys.argv[1])).run())
