import pytest
from starlette.testclient import TestClient

from batchkit.web.app import create
from batchkit.web.background import Background

ORIGIN = "http://127.0.0.1:8765"


@pytest.fixture
def visit(lab):
    """Makes a client of the dashboard. Jobs run in a thread here, and in their own process in the browser test."""

    def client(guard=None):
        app = create(lab.workspace, guard, Background(lambda work: work()))
        return TestClient(app, base_url=ORIGIN, headers={"Origin": ORIGIN})

    return client
