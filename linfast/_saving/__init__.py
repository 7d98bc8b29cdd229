"""Saving and loading models, in the format that docs/format.md describes."""

import os
import secrets
from contextlib import suppress
from pathlib import Path
from typing import Any

from linfast._saving import container, state


def save(model: Any, path: str | os.PathLike) -> None:
    """Write a linfast estimator to a file, with no pickle and no training rows.

    The file appears whole or not at all: if this fails, any earlier file at `path` stays as it was.
    """
    description, data = state.describe(model)
    try:
        state.rebuild(description, memoryview(b"".join(data)))
    except container.FormatError as error:
        raise ValueError(f"This model could not be loaded again, since {error}") from None
    path = os.fsdecode(path)
    target = Path(os.path.realpath(path))
    if path.endswith(os.sep) or (os.path.exists(path) and not target.is_file()):
        raise OSError(f"Cannot save to {path!r}, which is not a regular file.")
    draft = target.with_name(f".{secrets.token_hex(8)}.linfast-draft")
    try:
        with open(draft, "xb") as file:
            if target.exists():
                _copy_access(target.stat(), draft)
            file.writelines(container.pack(description, data))
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, path) from None
    finally:
        draft.unlink(missing_ok=True)


def _copy_access(old: os.stat_result, draft: Path) -> None:
    for owners in (-1, old.st_gid), (old.st_uid, -1):
        with suppress(OSError):  # only root may give a file away, and not every file system has owners
            os.chown(draft, *owners)
    os.chmod(draft, old.st_mode)


def load(path: str | os.PathLike, *, max_bytes: int = 2**31) -> Any:
    """Read an estimator that `save` wrote. No code from the file is run, and larger files are refused."""
    with open(path, "rb") as file:
        try:
            return state.rebuild(*container.unpack(file, max_bytes))
        except container.FormatError as error:
            raise ValueError(f"Cannot load {os.fspath(path)}: {error}") from None
