"""The file's bytes: a header, a JSON description, the arrays' data and a checksum."""

import hashlib
import json
import struct
from typing import Any, BinaryIO

MAGIC = b"\x89LINFAST"
VERSION = 5
HEADER = struct.Struct("<8sIQQ")  # magic, version, the description's length, the data's length
DIGEST_BYTES = 32


class FormatError(Exception):
    """The message completes "Cannot load the file:"."""


def pack(description: Any, data: list[bytes]) -> list[bytes]:
    text = json.dumps(description, allow_nan=False, separators=(",", ":")).encode()
    pieces = [HEADER.pack(MAGIC, VERSION, len(text), sum(map(len, data))), text, *data]
    digest = hashlib.sha256()
    for piece in pieces:
        digest.update(piece)
    return [*pieces, digest.digest()]


def unpack(file: BinaryIO, max_bytes: int) -> tuple[Any, memoryview]:
    header = file.read(HEADER.size)
    if not header or not MAGIC.startswith(header[: len(MAGIC)]):
        raise FormatError("it is not a linfast model.")
    if len(header) < HEADER.size:
        raise FormatError("it is truncated.")
    _, version, n_text, n_data = HEADER.unpack(header)
    if version > VERSION:
        raise FormatError(f"its format, version {version}, is newer than this linfast's {VERSION}. Upgrade linfast.")
    size = HEADER.size + n_text + n_data + DIGEST_BYTES
    if size > max_bytes:
        raise FormatError(f"it is too large: {size:,} bytes, where max_bytes is {max_bytes:,}.")
    body = memoryview(file.read(size - HEADER.size))
    if HEADER.size + len(body) < size:
        raise FormatError(f"it is truncated: {HEADER.size + len(body):,} bytes instead of {size:,}.")
    if file.read(1):
        raise FormatError(f"it is damaged: it goes on after its {size:,} bytes.")
    digest = hashlib.sha256(header)
    digest.update(body[:-DIGEST_BYTES])
    if digest.digest() != body[-DIGEST_BYTES:] or version < 1:
        raise FormatError("it is damaged: its checksum does not match.")
    try:
        return json.loads(bytes(body[:n_text])), body[n_text:-DIGEST_BYTES]
    except ValueError, RecursionError:
        raise FormatError("it is damaged: its description is not JSON.") from None
