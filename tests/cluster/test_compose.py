"""The Compose file, as Compose itself reads it. No container is started: its commands run as plain processes."""

import os
import re
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from tests.cluster.rig import NO_KEYS, on_sqlite
from tests.lab import ladder, wait_for
from tests.servers import Redis, free_port, require

DOCKER = Path(__file__).parents[2] / "docker"
SECRETS = {"POSTGRES_PASSWORD": "database-secret", "REDIS_PASSWORD": Redis.password, "BATCHKIT_UI_TOKEN": "ui-secret"}


@cache
def program():
    for command in (["docker", "compose"], ["docker-compose"]):
        if shutil.which(command[0]) and subprocess.run([*command, "version"], capture_output=True).returncode == 0:
            return command
    return None


def config(**variables):
    compose = require(program(), "Docker Compose: apt-get install docker-compose")
    files = ["-f", DOCKER / "compose.yaml", "--env-file", DOCKER / "env.example"]
    environment = {name: value for name, value in os.environ.items() if name not in SECRETS} | variables
    command = [*compose, *files, "--profile", "simulator", "config"]
    return subprocess.run(command, env=environment, capture_output=True, text=True)


@pytest.fixture(scope="module")
def services():
    rendered = config(**SECRETS, GROQ_API_KEY="provider-secret", BATCHKIT_SIMULATOR_URL="http://simulator:8900")
    assert rendered.returncode == 0, rendered.stderr
    return YAML(typ="safe").load(rendered.stdout)["services"]


@pytest.mark.parametrize("missing", SECRETS)
def test_there_is_no_default_password(missing):
    refused = config(**{name: value for name, value in SECRETS.items() if name != missing})
    assert refused.returncode != 0
    assert "Set it in docker/.env" in refused.stderr


def test_ports_stay_on_loopback_and_keys_with_the_workers(services):
    ports = [port for service in services.values() for port in service.get("ports", ())]
    assert len(ports) == 4
    assert all("127.0.0.1" in str(port) for port in ports)
    assert all(service["healthcheck"]["test"] for service in services.values())
    assert [name for name, service in services.items() if "provider-secret" in str(service)] == ["worker"]
    assert not {"ports", "volumes", "container_name"} & set(services["worker"])  # So it scales, and shares no disk.


@on_sqlite
def test_its_commands_and_health_checks_run_a_rehearsal_on_an_empty_database(services, cluster, lab, postgres):
    here = {
        "postgresql://batchkit:database-secret@postgres:5432/batchkit": postgres.new_database(),
        "redis:6379": f"127.0.0.1:{cluster.broker.port}",
        "//simulator": "//127.0.0.1",
        "0.0.0.0": "127.0.0.1",
        "8900": str(free_port()),
        "9464": str(free_port()),
    }

    def native(text):
        return re.sub("|".join(map(re.escape, here)), lambda found: here[found[0]], text)

    def run(name, command):
        variables = {key: native(value) for key, value in services[name].get("environment", {}).items()}
        variables |= {"BATCHKIT_POLL_SECONDS": "0.02", "BATCHKIT_LEASE_SECONDS": "60"}
        installed = Path(sys.executable).parent / command[0]
        return cluster.spawn(installed, *map(native, command[1:]), **NO_KEYS | variables)

    def check(name):
        return run(name, services[name]["healthcheck"]["test"][1:])

    started = [run(name, services[name]["command"]) for name in ("simulator", "scheduler", "worker", "worker")]
    wait_for(lambda: started[0].text() and all(process.logged("started") for process in started[1:]))
    submit = run("scheduler", ["batchkit", "submit", lab.write(ladder(["groq"])).name, "--simulate", "--yes"])
    assert "study.simulated" in submit.ended().text()
    assert any(line["kind"] == "send" for worker in started[2:] for line in worker.logged("step done"))
    for process in [check(name) for name in ("simulator", "scheduler", "worker")]:
        process.ended()

    for process in started[1:]:
        process.terminate()
    for process in started[1:]:
        process.ended()
    started[0].kill()
    for process in [check(name) for name in ("simulator", "worker")]:
        process.ended(1)
