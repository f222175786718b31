"""How often Python looks for cycles of garbage, in the processes that batchkit owns."""

import gc


def collect_seldom() -> None:
    """Bulk work and imports make millions of objects and hardly any cycles, so a sweep is slow and frees little."""
    gc.set_threshold(400_000, 20, 100)
