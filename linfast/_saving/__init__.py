"""Saving and loading models, in the format that docs/format.md describes."""

import os
import secrets
from pathlib import Path
from typing import Any

from linfast._saving import container, state


def save(model: Any, path: str | os.PathLike) -> None:
    """Write a linfast estimator to a file, with no pickle and no training rows.

    The file appears whole or not at all: if this fails, any earlier file at `path` stays as it was.
    """
    content = container.pack(*state.describe(model))
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".{secrets.token_hex(8)}.linfast-draft")
    try:
        with open(draft, "xb") as file:
            if target.exists():
                os.chmod(draft, target.stat().st_mode)
            file.writelines(content)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        draft.unlink(missing_ok=True)


def load(path: str | os.PathLike, *, max_bytes: int = 2**31) -> Any:
    """Read an estimator that `save` wrote. No code from the file is run, and larger files are refused."""
    with open(path, "rb") as file:
        try:
            return state.rebuild(*container.unpack(file, max_bytes))
        except container.FormatError as error:
            raise ValueError(f"Cannot load {os.fspath(path)}: {error}") from None
