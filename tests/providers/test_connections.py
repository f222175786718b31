"""The connections that live calls borrow."""

import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx2

from batchkit.providers.clients.connections import Connections


class Handler(BaseHTTPRequestHandler):
    """Answers with the port that the request came from."""

    protocol_version = "HTTP/1.1"

    def do_GET(self):
        body = str(self.client_address[1]).encode()
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))


def test_connections_are_used_again_where_bodies_are_read_long_after_their_headers():
    with (
        ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server,
        httpx2.Client(transport=Connections(trust_env=False)) as client,
    ):
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url, ports = f"http://127.0.0.1:{server.server_port}", set()
        for _ in range(3):
            with ExitStack() as stack:
                responses = [stack.enter_context(client.stream("GET", url)) for _ in range(4)]
                ports.update(response.read() for response in responses)
        server.shutdown()
    assert len(ports) == 4
