"""Ids that carry their owners, so that a call's relatives are found by arithmetic and a study is one range."""

import re

_REPLICATE_BITS = 20
_SERIAL_BITS = 26
REPLICATES = 1 << _REPLICATE_BITS  # A call's id is its node's id times this, plus its replicate.
LAST_SHUFFLE = (1 << _REPLICATE_BITS) - 1
LAST_STUDY = 2 ** (63 - _SERIAL_BITS - _REPLICATE_BITS) - 2


def first(study_id: int) -> int:
    """A study's nodes, prompts and cells are each numbered from here."""
    return study_id << _SERIAL_BITS


def serials(study_id: int) -> tuple[int, int]:
    return first(study_id), first(study_id + 1) - 1


def call(node_id: int, replicate: int) -> int:
    return node_id << _REPLICATE_BITS | replicate


def of_replicates(node_id: int, before: int, count: int) -> range:
    """A node's calls for `count` replicates, after the first `before`."""
    return range(call(node_id, before + 1), call(node_id, before + count + 1))


def calls(study_id: int) -> tuple[int, int]:
    return call(first(study_id), 0), call(first(study_id + 1), 0) - 1


def node_of(call_id: int) -> int:
    return call_id >> _REPLICATE_BITS


def study_of(call_id: int) -> int:
    return node_of(call_id) >> _SERIAL_BITS


def replicate_of(call_id: int) -> int:
    return call_id & (1 << _REPLICATE_BITS) - 1


def beside(call_id: int, node_id: int) -> int:
    """The call of another node in the same replicate."""
    return node_id << _REPLICATE_BITS | call_id & (1 << _REPLICATE_BITS) - 1


def moved(call_id: int, old_study_id: int, new_study_id: int) -> int:
    """The id that a call has once its study has another id."""
    return call_id + call(first(new_study_id) - first(old_study_id), 0)


def rank(replicate: int, shuffle: int) -> int:
    """Calls are sent replicate by replicate, and within one in a shuffled order of cells."""
    return replicate << _REPLICATE_BITS | shuffle


def shown(call_id: int) -> str:
    """A call's name within its study, short enough to survive a spreadsheet."""
    return f"n{node_of(call_id) & (1 << _SERIAL_BITS) - 1}-{replicate_of(call_id)}"


def named(study_id: int, name: str) -> int | None:
    """The id of the call that `shown` gives this name, or None if it is no such name."""
    found = re.fullmatch(r"n([0-9]{1,8})-([0-9]{1,7})", name)
    return call(first(study_id) + int(found[1]), int(found[2])) if found else None
