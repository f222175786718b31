import pytest

from tests.cluster.rig import Cluster
from tests.lab import Lab
from tests.servers import Redis


@pytest.fixture
def broker():
    with Redis() as server:
        yield server


@pytest.fixture
def lab(request, sim, tmp_path):
    """On PostgreSQL, unless the test's parameter says `sqlite`."""
    on_sqlite = getattr(request, "param", None) == "sqlite"
    url = f"sqlite:///{tmp_path / 'store.db'}" if on_sqlite else request.getfixturevalue("postgres").new_database()
    lab = Lab(sim, url, tmp_path)
    yield lab
    lab.store.close()


@pytest.fixture
def cluster(lab, broker):
    cluster = Cluster(lab, broker)
    yield cluster
    cluster.close()
