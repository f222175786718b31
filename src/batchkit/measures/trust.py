"""Which Python files of which studies the user has agreed to run.

That is noted in the user's own data folder and not in the store, since a store may be shared, or come from a stranger.
"""

from collections.abc import Mapping
from pathlib import Path

from batchkit import private_files
from batchkit.errors import InputError
from batchkit.settings import Settings, data_folder
from batchkit.store.database import Store
from batchkit.usercode.files import NO_CODE, Code, digest_of


def _note(store: Store, study_id: int, source: str) -> Path:
    """The empty file that stands for trust in this text, for this study of this store."""
    url = store.url
    place = f"{url.host}:{url.port}/{url.database}" if store.postgres else Path(url.database or "").resolve()
    return data_folder() / "trusted" / digest_of(f"{place} {study_id} {source}")


def untrusted(store: Store, study_id: int | None, files: Mapping[str, str]) -> list[str]:
    """The paths of those of these files that the user has not trusted. `study_id` is None for a new study."""
    return [path for path, source in files.items() if study_id is None or not _note(store, study_id, source).exists()]


def risks(paths: list[str]) -> list[str]:
    """A sentence for each file, for the user to agree to."""
    return [f"This would run the Python file {path}, which can do all that you can on this machine." for path in paths]


def grant(store: Store, study_id: int, files: Mapping[str, str]) -> None:
    for source in files.values():
        note = _note(store, study_id, source)
        try:
            private_files.make_folder(note.parent)
            note.touch(private_files.FILE_MODE)
        except OSError as error:
            raise InputError(f"Cannot note your trust in {note.parent}: {error.strerror}.") from None


def code_of(store: Store, study_id: int, files: Mapping[str, str]) -> Code:
    """Those of a study's files that the user has trusted."""
    refused = untrusted(store, study_id, files)
    allowed = {path: source for path, source in files.items() if path not in refused}
    return Code(allowed, Settings.from_env().function_seconds) if allowed else NO_CODE
