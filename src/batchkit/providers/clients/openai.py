"""OpenAI, and any server that speaks its API."""

import os

# The SDK looks into `httpx` on each request if that is loaded, and fails if another thread has only begun to load it.
import httpx  # noqa: F401
import httpx2
import openai

from batchkit.domain.requests import Route
from batchkit.jsonio import Json
from batchkit.providers.accounts import Account
from batchkit.providers.clients import connections
from batchkit.providers.clients.base import REQUEST_TIMEOUT
from batchkit.providers.clients.file_batches import FileBatches
from batchkit.providers.hosts.host import Host


class Compatible(FileBatches):
    response_type = httpx2.Response

    def __init__(self, host: Host, route: Route, account: Account) -> None:
        super().__init__(host, route, account)
        transport = connections.direct(trust_env=not account.loopback)
        self.sdk = openai.OpenAI(
            api_key=account.key or "none",  # Left empty, the SDK would send OPENAI_API_KEY.
            base_url=account.base_url,
            max_retries=0,
            timeout=REQUEST_TIMEOUT,
            default_headers=self.headers(),
            http_client=openai.DefaultHttpxClient(transport=transport, **self.http_options()),
        )

    def headers(self) -> Json:
        """Withhold what the SDK takes from the environment, which is meant for OpenAI alone."""
        custom = [line.partition(":")[0].strip() for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").split("\n")]
        withheld = [name for name in custom if name and name.lower() != "authorization"]
        omitted = dict.fromkeys(["OpenAI-Organization", "OpenAI-Project", *withheld], openai.omit)
        headers = {**omitted, "Authorization": f"Bearer {self.account.key or 'none'}"}
        # The SDK tells names apart by their case, so an endpoint's own header takes the spelling that it knows.
        spellings = {name.lower(): name for name in headers}
        return headers | {spellings.get(name.lower(), name): value for name, value in self.account.headers}

    def next_page(self, page: Json) -> Json | None:
        return {"after": page["data"][-1]["id"], "limit": 100} if page.get("has_more") and page["data"] else None


class OpenAI(Compatible):
    def headers(self) -> Json:
        return {}
