"""Row positions written as Delta deletion vectors."""

import base64
import hashlib
import struct
import zlib
from collections.abc import Collection

from pyroaring import BitMap64

from tap_atlassian_datalake.demo.snapshot import InlineVector, StoredVector

_MAGIC = struct.pack("<I", 1681511377)
_FILE_FORMAT_VERSION = b"\x01"
# Z85 is base85 with another alphabet; the standard library has it only from Python 3.13.
_BASE85_TO_Z85 = bytes.maketrans(
    b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~",
    b"0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#",
)


def inline_vector(positions: Collection[int]) -> InlineVector:
    """Return a vector that deletes these rows and travels in the file list."""
    bitmap = _bitmap(positions)
    z85 = base64.b85encode(bitmap, pad=True).translate(_BASE85_TO_Z85).decode()
    return InlineVector(z85, len(bitmap), len(positions))


def stored_vector(positions: Collection[int]) -> StoredVector:
    """Return a vector that deletes these rows and is downloaded from storage."""
    bitmap = _bitmap(positions)
    length, checksum = struct.pack(">I", len(bitmap)), struct.pack(">I", zlib.crc32(bitmap))
    return StoredVector(
        id=hashlib.sha256(bitmap).hexdigest()[:32],
        content=_FILE_FORMAT_VERSION + length + bitmap + checksum,
        offset=len(_FILE_FORMAT_VERSION),
        size=len(bitmap),
        cardinality=len(positions),
    )


def _bitmap(positions: Collection[int]) -> bytes:
    return _MAGIC + BitMap64(positions).serialize()
