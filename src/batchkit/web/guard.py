"""Who may see the dashboard, and who may write through it."""

import hmac
import ipaddress
import secrets
import socket
from collections.abc import Collection
from contextlib import suppress
from urllib.parse import urlsplit

from starlette.middleware.base import RequestResponseEndpoint
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response

from batchkit.api import InputError
from batchkit.web.site import page

TOKEN = "BATCHKIT_UI_TOKEN"
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src data:; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    with suppress(ValueError):
        return ipaddress.ip_address(host)
    return None


def _loopback(host: str) -> bool:
    return address.is_loopback if (address := _address(host)) else host == "localhost"


def _is_open(path: str) -> bool:
    """Whether a path needs no token. The sign-in page has the same styles and scripts as the others."""
    return path in ("/health", "/sign-in") or path.startswith("/static/")


class Guard:
    """`names` are further host names by which the dashboard is reached. A token that is set is always required."""

    def __init__(self, host: str = "127.0.0.1", token: str | None = None, names: Collection[str] = ()) -> None:
        self.token, self.local = token, _loopback(host)
        if not token and not (self.local and all(map(_loopback, names))):
            raise InputError(
                f"Other machines could reach {', '.join(names) if self.local else host or 'that address'} and read "
                f"every study, so it needs a token. Set {TOKEN} to a long random text."
            )
        self.names = {name.lower() for name in (*names, *(() if self.local else (host, socket.gethostname())))}
        # Browsers send a cookie to every port of a host, so it holds nothing that outlives this process.
        self._session, self._cookie = secrets.token_urlsafe(32), f"batchkit-{secrets.token_hex(4)}"

    async def check(self, request: Request, proceed: RequestResponseEndpoint) -> Response:
        response = self._refusal(request) or await proceed(request)
        response.headers.update(_HEADERS)
        return response

    def _refusal(self, request: Request) -> Response | None:
        host = request.headers.get("host", "").lower()
        if not self._own(host):
            return PlainTextResponse("This is not the dashboard's host name. To allow one, use --allow-host.", 421)
        origin = request.headers.get("origin", "").lower()
        if request.method not in ("GET", "HEAD") and origin not in (f"http://{host}", f"https://{host}"):
            return PlainTextResponse("Only the dashboard's own pages may write to it.", 403)
        if self.token and not _is_open(request.scope["path"]) and not self._signed_in(request):
            query = request.scope["query_string"].decode("latin-1")
            back = request.scope["path"] + f"?{query}" * bool(query) if request.method == "GET" else "/"
            return page("sign_in.html", 401, back=back, wrong=False)
        return None

    def _own(self, header: str) -> bool:
        """Another site can point its own name at this machine, but it cannot be the origin of a bare address."""
        try:
            name = urlsplit(f"//{header}").hostname or ""
        except ValueError:
            return False
        return _loopback(name) or name in self.names or (not self.local and _address(name) is not None)

    def _signed_in(self, request: Request) -> bool:
        return _same(request.cookies.get(self._cookie, ""), self._session)

    async def sign_in(self, request: Request) -> Response:
        form = await request.form(max_files=0, max_fields=2)
        back = str(form.get("back", "/"))
        if self.token and not _same(str(form.get("token", "")), self.token):
            return page("sign_in.html", 401, back=back, wrong=True)
        response = RedirectResponse("/" + back.lstrip("/\\"), 303)  # One slash, so it stays on this host.
        secure = request.headers["origin"].startswith("https:")
        response.set_cookie(self._cookie, self._session, httponly=True, samesite="strict", secure=secure)
        return response


def _same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode(errors="replace"))
