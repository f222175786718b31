"""Compatible servers, the careless ones included."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from batchkit.simulator import Every, Faults
from tests.lab import ladder

SECRET = "sk-the-secret-of-this-test"
ANSWER = {"choices": [{"message": {"content": "Tea"}, "finish_reason": "stop"}]}


@pytest.fixture
def server():
    """Gives `answer(headers)`, a status and a body, to every request."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            server.seen.append(self.headers)
            status, body = server.answer(self.headers)
            data = body if isinstance(body, bytes) else json.dumps(body).encode()
            self.send_response(status)
            for name, value in server.answer_headers.items():
                self.send_header(name, value)
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            self.wfile.write(data)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen, server.answer, server.answer_headers = [], lambda _: (200, ANSWER), {}
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def grid(server, replicates=2, **more):
    endpoint = {"base_url": f"http://127.0.0.1:{server.server_port}/v1", "concurrency": 1, **more}
    return ladder(["local/small"], turns=1, replicates=replicates, endpoints={"local": endpoint})


@pytest.mark.parametrize("own_key", [None, "its-own-key"])
def test_an_endpoint_gets_nothing_that_is_meant_for_openai(lab, server, monkeypatch, own_key):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", SECRET)
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"X-Gateway: {SECRET}\nauthorization: Bearer {SECRET}")
    lab.environ |= {"OPENAI_API_KEY": SECRET, "LOCAL_KEY": "its-own-key"}
    study = lab.run(grid(server, **{"api_key_env": "LOCAL_KEY"} if own_key else {}))
    assert [headers["Authorization"] for headers in server.seen] == [f"Bearer {own_key or 'none'}"] * 2
    assert not any(SECRET in str(headers) for headers in server.seen)
    assert (study.status()["state"], study.status()["cost_usd"]) == ("done", None)
    assert [row["cost_usd"] for row in lab.rows(study, "calls")] == [None, None]


@pytest.mark.parametrize("status", [200, 400, 401, 500])
def test_a_key_that_a_server_quotes_back_is_never_stored(lab, server, status):
    lab.environ["LOCAL_KEY"] = SECRET
    server.answer = lambda headers: (status, {"error": {"message": f"No luck with {headers['Authorization']}"}})
    study = lab.run(grid(server, api_key_env="LOCAL_KEY"))
    assert "No luck with Bearer [key]" in json.dumps(study.status())
    assert not any(SECRET.encode() in path.read_bytes() for path in lab.folder.glob("store.db*"))


@pytest.mark.parametrize("body", [["Tea"], {"choices": ["Tea"]}, {"text": "Tea"}, b'{"choices": [{"mess'])
def test_an_unreadable_first_reply_pauses_the_lane_and_is_not_bought_again(lab, server, body):
    server.answer = lambda _: (200, body)
    study = lab.run(grid(server, replicates=5))
    assert "not in the form" in study.status()["waiting_for"][0]
    server.answer = lambda _: (200, ANSWER)
    study.resume()
    lab.drive()
    assert len(server.seen) == 5
    assert [(row["outcome"], row["cost_usd"]) for row in lab.rows(study, "calls")].count(("unknown", None)) == 1
    assert [failure["calls"] for failure in study.status()["failures"]] == [1]


@pytest.mark.parametrize("status", [404, 405, 501])
def test_batches_at_a_server_that_has_none_pause_the_lane(lab, server, status):
    server.answer = lambda _: (200, ANSWER) if len(server.seen) == 1 else (status, b"No such route")
    report = lab.run(grid(server, batch=True)).status()
    assert report["state"] == "paused"
    assert "No such route" in report["waiting_for"][0]


@pytest.mark.parametrize(("headers", "wait"), [({}, 0.5), ({"retry-after": "4", "retry-after-ms": "3200"}, 3.2)])
def test_a_first_call_that_is_refused_once_waits_no_longer_than_it_must(lab, server, headers, wait):
    lab.poll_every(30)
    server.answer = lambda _: (429, {"error": "Slow down."}) if len(server.seen) == 1 else (200, ANSWER)
    server.answer_headers, began = headers, lab.clock()
    lab.submit(grid(server))
    lab.drive(until=lambda: len(server.seen) == 2)
    assert lab.clock() - began == pytest.approx(wait, abs=0.01)


def test_live_calls_keep_to_the_concurrency_and_outlast_429s(lab):
    lab.sim.config.faults = Faults(live_seconds=0.03, rate_limited=Every(9))
    free = [{"id": f"local/{name}", "price": {"input": 0, "output": 0}} for name in ("small", "large")]
    study = lab.run(ladder(free, 2, 8, endpoints=lab.endpoint(concurrency=3), execution={"max_attempts": 1}))
    lab.assert_exact(study)
    assert 1 < lab.sim.peak_live <= 3
    assert any(request.status == 429 for request in lab.sim.requests)


@pytest.mark.parametrize(("key", "stored"), [("lab-key-0123456789abcdef", "[key]"), ("ollama", "ollama")])
def test_a_key_in_a_successful_answer_is_not_stored_unless_it_is_a_mere_word(lab, key, stored):
    lab.environ["LAB_KEY"] = key
    lab.sim.config.reply = lambda _: f"You sent {key}."
    study = lab.run(ladder(["local/small"], 1, 1, endpoints=lab.endpoint(api_key_env="LAB_KEY")))
    assert [row["reply"] for row in lab.rows(study)] == [f"You sent {stored}."]
    assert not any(b"0123456789abcdef" in file.read_bytes() for file in lab.folder.glob("store.db*"))
