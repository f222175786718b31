"""Hundreds of connections to one server, at a cost for each request that does not grow with their number."""

from collections.abc import Callable, Iterator
from functools import partial
from urllib.request import getproxies

import httpx2


class _Body(httpx2.SyncByteStream):
    """A body that keeps its connection until it is closed. A gateway may send it long after the headers."""

    def __init__(self, stream: httpx2.SyncByteStream, when_closed: Callable[[], None]) -> None:
        self._stream, self._when_closed = stream, when_closed

    def __iter__(self) -> Iterator[bytes]:
        return iter(self._stream)

    def close(self) -> None:
        self._stream.close()
        self._when_closed()


class Connections(httpx2.BaseTransport):
    """Lends each request a pool of its own. One shared pool would look at all of its connections twice for each."""

    def __init__(self, *, trust_env: bool) -> None:
        self._tls = httpx2.create_ssl_context(trust_env=trust_env)
        self._idle: list[httpx2.HTTPTransport] = []

    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        try:
            pool = self._idle.pop()
        except IndexError:
            limits = httpx2.Limits(max_connections=None, max_keepalive_connections=1)
            pool = httpx2.HTTPTransport(verify=self._tls, limits=limits)
        give_back = partial(self._idle.append, pool)
        try:
            response = pool.handle_request(request)
        except BaseException:
            give_back()
            raise
        assert isinstance(response.stream, httpx2.SyncByteStream)
        response.stream = _Body(response.stream, give_back)
        return response

    def close(self) -> None:
        for pool in self._idle:
            pool.close()


def direct(*, trust_env: bool) -> Connections | None:
    """None if the environment names a proxy, which only the library's own transport would use."""
    if trust_env and getproxies():
        return None
    return Connections(trust_env=trust_env)
