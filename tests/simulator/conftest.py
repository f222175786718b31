import io
import json
from functools import cached_property

import anthropic
import groq
import httpx2
import openai
import pytest
from google import genai

from batchkit.simulator import Config, Simulator


class Clock:
    now = 1_800_000_000.0

    def __call__(self):
        return self.now


class Clients:
    """The four SDKs, and one batch interface over them."""

    def __init__(self, sim, http, key="simulated-key"):
        self.sim, self.http, self.key = sim, http, key

    def with_key(self, key):
        return Clients(self.sim, self.http, key)

    def _options(self, path):
        return {"base_url": self.sim.url + path, "api_key": self.key, "max_retries": 0}

    @cached_property
    def anthropic(self):
        return anthropic.Anthropic(**self._options("/anthropic"), http_client=self.http)

    @cached_property
    def openai(self):
        return openai.OpenAI(**self._options("/openai/v1"), http_client=self.http)

    @cached_property
    def compat(self):
        return openai.OpenAI(**self._options("/compat/local/v1"), http_client=self.http)

    @cached_property
    def groq(self):
        return groq.Groq(**self._options("/groq"))

    @cached_property
    def google(self):
        options = {"base_url": f"{self.sim.url}/google", "api_version": "v1beta", "httpx_client": self.http}
        return genai.Client(api_key=self.key, vertexai=False, http_options=options)

    def batches(self, provider):
        return self.anthropic.messages.batches if provider == "anthropic" else getattr(self, provider).batches

    def upload(self, provider, lines):
        data = "".join(json.dumps(line) + "\n" for line in lines).encode()
        if provider == "google":
            return self.google.files.upload(file=io.BytesIO(data), config={"mime_type": "jsonl"}).name
        return getattr(self, provider).files.create(file=("in.jsonl", data), purpose="batch").id

    def submit(self, provider, count=4, text="Hello", **extra):
        ids, messages = [f"c{index}" for index in range(count)], [{"role": "user", "content": text}]
        if provider == "anthropic":
            params = {"model": "claude-haiku-4-5", "max_tokens": 500, "messages": messages, **extra}
            return self.batches(provider).create(requests=[{"custom_id": i, "params": params} for i in ids]).id
        if provider == "google":
            request = {"contents": [{"role": "user", "parts": [{"text": text}]}], **extra}
            file = self.upload(provider, [{"key": i, "request": request} for i in ids])
            return self.google.batches.create(model="gemini-3.5-flash", src=file, config={"display_name": "x"}).name
        model = "openai/gpt-oss-20b" if provider == "groq" else "gpt-5.4-mini"
        body, url = {"model": model, "messages": messages, **extra}, "/v1/chat/completions"
        file = self.upload(provider, [{"custom_id": i, "method": "POST", "url": url, "body": body} for i in ids])
        return self.batches(provider).create(input_file_id=file, endpoint=url, completion_window="24h").id

    def get(self, provider, batch_id):
        batches = self.batches(provider)
        return batches.get(name=batch_id) if provider == "google" else batches.retrieve(batch_id)

    def cancel(self, provider, batch_id):
        batches = self.batches(provider)
        return batches.cancel(name=batch_id) if provider == "google" else batches.cancel(batch_id)

    def download(self, provider, batch_id):
        batch = self.get(provider, batch_id)
        if provider == "anthropic":
            with self.batches(provider).with_streaming_response.results(batch_id) as response:
                return response.read()
        if provider == "google":
            return self.google.files.download(file=batch.dest.file_name) if batch.dest else b""
        files = getattr(self, provider).files
        return b"".join(files.content(file).read() for file in (batch.output_file_id, batch.error_file_id) if file)

    def results(self, provider, batch_id):
        """(custom id, response id or None) for each line."""
        found = []
        for line in map(json.loads, io.BytesIO(self.download(provider, batch_id))):
            response = line.get("response") or {}
            reply = line.get("result", {}).get("message") or response.get("body") or response
            found.append((line.get("custom_id") or line["key"], reply.get("id") or reply.get("responseId")))
        return found


@pytest.fixture(scope="session")
def shared_http():
    with httpx2.Client() as client:
        yield client


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def sim(clock):
    with Simulator(Config(clock=clock)) as simulator:
        yield simulator


@pytest.fixture
def sdk(sim, shared_http):
    return Clients(sim, shared_http)


@pytest.fixture(params=["anthropic", "openai", "google", "groq"])
def provider(request):
    return request.param
