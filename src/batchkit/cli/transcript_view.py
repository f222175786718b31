"""A transcript, laid out for a terminal or a pipe."""

from collections.abc import Iterator
from typing import NamedTuple

from rich.text import Text

from batchkit.api import labelled_lines
from batchkit.api.presentation import shapes, wording
from batchkit.cli.terminal import ROLE_STYLES, plain, safe


class PrintedLine(NamedTuple):
    """A line whose two parts each have a style. Styled text is slow to make, so a pipe gets none."""

    start: str
    style: str = ""
    rest: str = ""
    rest_style: str = ""


def styled(transcript: shapes.Transcript) -> list[Text]:
    lines = _lines(transcript)
    return [Text.assemble(plain(line.start, line.style), plain(line.rest, line.rest_style)) for line in lines]


def unstyled(transcript: shapes.Transcript) -> str:
    return "\n".join(safe(line.start + line.rest) for line in _lines(transcript))


def _lines(transcript: shapes.Transcript) -> Iterator[PrintedLine]:
    levels = [transcript["model"], *(f"{name} = {level}" for name, level in transcript["factors"].items())]
    yield PrintedLine(f"{transcript['conversation']}: {', '.join(levels)}, replicate {transcript['replicate']}", "bold")
    if transcript["system"]:
        yield _message("system", transcript["system"])
    for forgotten in transcript["before_restart"]:
        for turn in forgotten:
            yield from _turn(turn)
        yield PrintedLine("\nRestart: the model no longer sees the turns above", "yellow")
    for turn in transcript["turns"]:
        yield from _turn(turn)
    if transcript["readings"]:
        yield PrintedLine("\nWhole conversation", "dim")
        yield from map(_reading, transcript["readings"], wording.judges_words(transcript["readings"]))
    if transcript["state"] != "done":
        yield PrintedLine(f"\n[{transcript['state']}] {transcript['error'] or ''}", "yellow")
    yield PrintedLine("")


def _turn(turn: shapes.ShownTurn) -> Iterator[PrintedLine]:
    remarks = [f"Turn {turn['turn']}"]
    if turn["id"]:
        remarks.append(turn["id"])
    if turn["shared"]:
        remarks.append("shared")
    if turn["finish"] != "stop":
        remarks.append(turn["finish"])
    yield PrintedLine("\n" + ", ".join(remarks), "dim")
    for message in turn["messages"]:
        for role, text in labelled_lines(message):
            yield _message(role, text, _author(turn) if role == "user" else "")
    for probe in turn["probes"]:
        asked = probe["user"] if probe["repeat"] == 1 else f"sample {probe['repeat']}"
        yield PrintedLine(f"  Probe {probe['probe']}: {asked} -> {probe['reply']}", "magenta")
    for failed in turn["failed_probes"]:
        yield PrintedLine(f"  Probe {failed['probe']} failed: {failed['error']}", "red")
    yield from map(_reading, turn["readings"], wording.judges_words(turn["readings"]))


def _author(turn: shapes.ShownTurn) -> str:
    if turn["user_by"] is None:
        return ""
    return f" (by {turn['user_by']}, truncated)" if turn["user_finish"] == "length" else f" (by {turn['user_by']})"


def _message(role: str, text: str, remark: str = "") -> PrintedLine:
    return PrintedLine(role.capitalize() + remark, ROLE_STYLES.get(role, "bold magenta"), f": {text}")


def _reading(reading: shapes.ShownReading, words: str | None) -> PrintedLine:
    value = reading["value"]
    shown = f"= {value:.4g}" if isinstance(value, float) else f"= {value}"
    if reading["status"] != "ok":
        shown = "has no value"
    remarks = [why] if (why := reading["label"] or reading["reason"]) else []
    if reading["judge"]:
        remarks.append(f"{reading['judge']}, repeat {reading['repeat']}")
    if reading["error"]:
        remarks.append(reading["error"])
    if reading["mass"] is not None:
        remarks.append(f"from {reading['method']}, mass {reading['mass']:.2f}")
    aside = f" ({'; '.join(remarks)})" if remarks else ""
    raw = "" if words is None else f": {words}"
    return PrintedLine(f"  {reading['measure']} {shown}", "yellow", aside + raw, "dim")
