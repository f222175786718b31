"""The engine as a worker runs it: it uses only the keys that it serves, and leaves a rejected one's work to others."""

import logging
from collections.abc import Collection, Mapping

from batchkit import logs
from batchkit.cluster import health
from batchkit.domain import steps
from batchkit.domain.lanes import Lane
from batchkit.domain.steps import ANYONE, SIMULATOR, TRUST, Lease
from batchkit.domain.studies import StudyRecord
from batchkit.engine.core import Engine
from batchkit.engine.planning.addresses import addresses_of, misdirected_key
from batchkit.providers import registry
from batchkit.providers.clients.base import Client
from batchkit.providers.failures import Failure, ProviderError
from batchkit.providers.hosts.host import Host
from batchkit.settings import Settings
from batchkit.store import workers
from batchkit.store.database import Store
from batchkit.store.transaction import Tx
from batchkit_worker.rejections import Rejections

log = logging.getLogger(__name__)


class NeedNotServed(Exception):
    """The step must go to another worker."""

    def __init__(self, needs: str) -> None:
        self.needs = needs


class WorkerEngine(Engine):
    def __init__(
        self,
        store: Store,
        settings: Settings,
        serves: Collection[str],
        scrub: logs.Scrubber,
        endpoint_keys: Collection[str],
    ) -> None:
        super().__init__(store, settings)
        self.description = f"the worker {self.owner}"
        self.room_for_pasts = None  # A conversation's next turn is as likely to go to another worker.
        self.rejections = Rejections()
        self._scrub = scrub
        self._endpoint_keys = endpoint_keys
        self._clients_by_need: dict[str, set[Client]] = {needs: set() for needs in serves}

    def working_needs(self) -> set[str]:
        """Give the needs that other workers may leave to this one: all that it serves, but for rejected keys."""
        return self._clients_by_need.keys() - self.rejections.rejected()

    def run(self, step_id: int) -> Lease | None:
        """Run a step as any engine does, and then note each rejected key that has begun to work."""
        lease = super().run(step_id)
        for needs in self.rejections.rejected():
            accepted_at = max((client.accepted_at for client in self._clients_by_need[needs].copy()), default=0.0)
            if self.rejections.clear_if_accepted(needs, accepted_at):
                log.info("key accepted", extra=logs.fields(name=self.owner, needs=needs))
        return lease

    def client(self, study: StudyRecord, lane: Lane) -> Client:
        """Give a lane's client, or raise NeedNotServed.

        The queue that a message came by proves nothing: a revision may have changed the lane's endpoint since.
        """
        needs = steps.needs(study, lane)
        if needs not in self._clients_by_need or needs in self.rejections.left_to_others():
            raise NeedNotServed(needs)
        if lane.endpoint and not study.simulated:
            self._check_variables(registry.host(lane.provider, lane.endpoint))
        client = super().client(study, lane)
        self._clients_by_need[needs].add(client)
        return client

    def trusts(self, study: StudyRecord, files: Mapping[str, str]) -> bool:
        """A worker goes by how it was started, and not by what its user has trusted elsewhere."""
        if files and TRUST not in self._clients_by_need:
            raise NeedNotServed(TRUST)
        return True

    def _check_variables(self, endpoint: Host) -> None:
        """Raise ProviderError if an endpoint asks for a variable that this worker was not meant to send there."""
        environ = self.settings.environ
        for address in addresses_of(endpoint, environ):
            name = address.variable
            if name is None or name in self._endpoint_keys:
                continue
            if f"endpoint.{name}" not in self._clients_by_need or misdirected_key(address, environ):
                message = f"A worker sends {name} to {address.url} only if it is started with `--endpoint-key {name}`."
                raise ProviderError(Failure("key", message))

    def hand_over(self, tx: Tx, needs: str, reason: str) -> bool:
        """Note that a key was rejected. Returns whether another worker, whose own was not, will take its steps.

        If none will, this worker goes on taking them, so that each study is paused with the reason.
        """
        if needs in (ANYONE, SIMULATOR):  # No key of this worker's was sent.
            return False
        # Under the lock, the second of two workers that are rejected together sees that the first was.
        others = [worker for worker in workers.lock_living(tx) if worker.name != self.owner]
        handed_over = any(needs in worker.serves for worker in others)
        if needs not in self.rejections.left_to_others():
            log.error(
                "key rejected", extra=logs.fields(name=self.owner, needs=needs, error=reason, handed_over=handed_over)
            )
        retry_seconds = health.alarm_seconds(self.settings) if handed_over else 0.0
        self.rejections.add(needs, self._scrub(reason), retry_seconds)
        workers.set_serves(tx, self.owner, sorted(self.working_needs()))
        return handed_over
