from sqlalchemy import text

from batchkit import Settings
from batchkit.engine.core import Engine
from batchkit.store import steps
from tests.lab import ladder, wait_for


def test_a_step_that_a_frozen_process_has_locked_holds_up_no_other_lease(lab):
    lab.submit(ladder(["groq", "openai"]))
    engine = Engine(lab.store, Settings(lab.settings.database_url, lease_seconds=0.4))
    with lab.store.write() as tx:
        locked, *others = (steps.claim(tx, step.id, engine.owner, 0.4) for step in steps.pending(tx) if step.due)
    engine._held |= {locked, *others}

    def renewed():
        with lab.store.read() as tx:
            return {step.id for step in steps.pending(tx) if (step.lease_until or 0) > tx.now}

    with engine, lab.store.write() as frozen:
        frozen.run(text("SET LOCAL application_name = 'never evicted'"))
        frozen.run(text("SELECT 1 FROM steps WHERE id = :id FOR UPDATE"), {"id": locked.id})
        assert others
        for _ in range(3):
            lab.clock.time += 60
            wait_for(lambda: renewed() == {lease.id for lease in others}, 20)
