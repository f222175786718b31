"""JSON Lines files, and JSON files that hold an array of objects."""

import codecs
import json
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import ijson

from batchkit.errors import GridError
from batchkit.expr.values import Typed
from batchkit.grid import limits
from batchkit.grid.loading.files import open_bytes, read_lines, read_text
from batchkit.grid.loading.formats.base import DataFile, DataRow, as_cell
from batchkit.jsonio import Json
from batchkit.suggestions import suggest


def _object(pairs: list[tuple[str, Any]]) -> Json:
    found = dict(pairs)
    if len(found) < len(pairs):
        raise ValueError("a key is repeated")
    return found


_Events = Iterator[tuple[str, Any]]
# In a transcripts file, the one column of a line that is no JSON object. It holds the line.
UNREADABLE = "(unreadable)"
_NO_ARRAY = "a .json file must hold an array, with an object for each row"
_DECODER = json.JSONDecoder(parse_int=Typed, parse_float=Typed, parse_constant=Typed, object_pairs_hook=_object)


def read_json_lines(file: DataFile) -> Iterator[DataRow]:
    """A transcripts file may have lines that cannot be read. If most cannot, it is not JSON Lines at all."""
    first_error = None
    lead = 0  # Of the lines that were read over the others.
    for number, line in enumerate(read_lines(file.path, file.limit), 1):
        if not line.strip():
            continue
        try:
            cells = _line_cells(file, number, line)
            lead += 1
        except GridError as error:
            if not file.of_transcripts:
                raise
            first_error = first_error or error
            cells = {UNREADABLE: line}
            lead -= 1
        yield DataRow(number, cells)
    if first_error and lead < 0:
        raise first_error


def _line_cells(file: DataFile, number: int, line: str) -> Json:
    try:
        cells = as_cell(_DECODER.decode(line))
    except (ValueError, RecursionError) as error:
        reason = "for an array, name the file .json" if line.startswith("[") else getattr(error, "msg", error)
        raise file.refuse(number, f"not valid JSON Lines, which has one object on each line: {reason}") from None
    if not isinstance(cells, dict):
        raise file.refuse(number, "JSON Lines has one object on each line, with no list around them")
    return cells


def read_array(file: DataFile) -> Iterator[DataRow]:
    try:
        for number, item in enumerate(_array(file), 1):
            if not isinstance(item, dict | str):
                raise file.refuse(None, f"item {number} of the array is neither an object nor text")
            yield DataRow(number, item if isinstance(item, dict) else {"text": item})
    except (ValueError, RecursionError) as error:
        raise file.refuse(getattr(error, "lineno", None), f"not valid JSON: {getattr(error, 'msg', error)}") from None


def _array(file: DataFile) -> Iterator[Any]:
    """The items. Only Python's own parser keeps a number's spelling, reads NaN, and names the line of a mistake."""
    count = 0
    if file.of_transcripts:
        with suppress(ijson.JSONError, UnicodeDecodeError):
            for item in _streamed(file):
                count += 1
                yield item
            return
    text = read_text(file.path, min(file.limit, limits.DATA_BYTES))
    whole, end = _DECODER.raw_decode(text, len(text) - len(text.lstrip()))
    if text[end:].strip():
        message = "more follows the end of the JSON. If the file has one object on each line, name it .jsonl"
        raise file.refuse(text.count("\n", 0, end) + 1, message)
    if isinstance(whole, list):
        _require_no_key(file)
    elif file.rows is None and (positions := _positions(whole)):
        whole = [{column: cells[position] for column, cells in whole.items()} for position in positions]
    else:
        members = whole.items() if isinstance(whole, dict) else ()
        arrays = {key: isinstance(next(iter(inner), 0), dict) for key, inner in members if isinstance(inner, list)}
        if arrays and len(whole) == 1:  # With nothing beside it, an array of texts is the rows too.
            arrays = dict.fromkeys(arrays, True)
        key = _rows_key(file, arrays)
        whole = whole[key]
    yield from map(as_cell, whole[count:])


def _positions(whole: Any) -> list[str]:
    """The rows' numbers, in a table that is written column by column, as pandas does by default. Otherwise none."""
    columns = list(whole.values()) if isinstance(whole, dict) else []
    if not columns or not all(isinstance(cells, dict) and cells.keys() == columns[0].keys() for cells in columns):
        return []
    return list(columns[0]) if all(map(str.isdigit, columns[0])) else []


def _require_no_key(file: DataFile) -> None:
    if file.rows is not None:
        raise file.refuse(None, "the whole file is an array, so leave out `rows`")


def _rows_key(file: DataFile, arrays: dict[str, bool]) -> str:
    """The key that `rows` names, or else the only one whose value in `arrays` is true: its array holds objects."""
    if file.rows is not None:
        if file.rows not in arrays:
            raise file.refuse(None, f"there is no array under the key `{file.rows}`.{suggest(file.rows, arrays)}")
        return file.rows
    likely = [key for key, may_be_rows in arrays.items() if may_be_rows]
    if len(likely) == 1:
        return likely[0]
    advice = f". Name the key that holds the rows in the grid, with `rows`: {', '.join(list(arrays)[:10])}"
    raise file.refuse(None, _NO_ARRAY + advice if arrays else _NO_ARRAY)


def _streamed(file: DataFile) -> Iterator[Any]:
    """The items, one at a time, so that a large file is never in memory."""
    with _events(file) as events:
        if next(events)[0] == "start_array":
            _require_no_key(file)
            yield from _items(events, 0)
            deque(events, maxlen=0)  # A mistake after the array is still a mistake.
            return
        arrays: dict[str, bool] = {}
        for key, event in _outline(events):
            if event == "start_array":
                arrays.setdefault(key, False)
            elif event == "first_is_object":
                arrays[key] = True
    if not arrays:
        raise ijson.JSONError("The rows may stand column by column, which cannot be streamed.")
    wanted = _rows_key(file, arrays)
    with _events(file) as events:
        next(events)
        next(found for found in _outline(events) if found == (wanted, "start_array"))
        yield from _items(events, 0)


@contextmanager
def _events(file: DataFile) -> Iterator[_Events]:
    with open_bytes(file.path, file.limit) as stream:
        if stream.read(3) != codecs.BOM_UTF8:
            stream.seek(0)
        yield ijson.basic_parse(stream)


def _outline(events: _Events) -> Iterator[tuple[str, str]]:
    """Within the open object, each key whose array starts, and then whether an object comes first in it."""
    depth, key, has_opened = 1, "", False
    for event, value in events:
        if has_opened and event == "start_map":
            yield key, "first_is_object"
        has_opened = depth == 1 and event == "start_array"
        if has_opened:
            yield key, event
        elif depth == 1 and event == "map_key":
            key = value
        depth += event.startswith("start_") - event.startswith("end_")
        if depth > limits.NESTING:
            raise ValueError(f"nested more than {limits.NESTING} levels deep")


def _items(events: _Events, depth: int) -> Iterator[Any]:
    """The values up to the end of the open array. In an object, keys and values take turns."""
    if depth > limits.NESTING:
        raise ValueError(f"nested more than {limits.NESTING} levels deep")
    for event, value in events:
        if event in ("end_array", "end_map"):
            return
        if event == "start_array":
            yield list(_items(events, depth + 1))
        elif event == "start_map":
            inner = _items(events, depth + 1)
            yield _object(list(zip(inner, inner, strict=True)))
        else:
            yield as_cell(value)
