"""Hundreds of connections to one server, at a cost for each request that does not grow with their number."""

from urllib.request import getproxies

import httpx2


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
        try:
            return pool.handle_request(request)
        finally:
            self._idle.append(pool)  # If it is lent again before this body is read, it opens a second connection.

    def close(self) -> None:
        for pool in self._idle:
            pool.close()


def direct(*, trust_env: bool) -> Connections | None:
    """None if the environment names a proxy, which only the library's own transport would use."""
    if trust_env and getproxies():
        return None
    return Connections(trust_env=trust_env)
