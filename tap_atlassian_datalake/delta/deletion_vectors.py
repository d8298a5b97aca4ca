"""Decodes deletion vectors, which list the rows of a file that the table has deleted."""

import base64
import struct
import zlib

import numpy as np
import pyarrow as pa
from pyroaring import BitMap, BitMap64

from tap_atlassian_datalake.errors import TableError
from tap_atlassian_datalake.sharing.protocol import DeletionVector

_PORTABLE_MAGIC = (1681511377).to_bytes(4, "little")
# The layout of the inline example in Delta's protocol: a count, then sized 32-bit bitmaps.
_NATIVE_MAGIC = 1681511376
_DIGITS = "0123456789"
_LOWER = "abcdefghijklmnopqrstuvwxyz"
# Python reads Z85 only from 3.13. Base85 is the same code in another alphabet.
_Z85_TO_BASE85 = str.maketrans(
    _DIGITS + _LOWER + _LOWER.upper() + ".-:+=^!/*?&<>()[]{}@%$#",
    _DIGITS + _LOWER.upper() + _LOWER + "!#$%&()*+-;<=>?@^_`{|}~",
)


def decode_inline(vector: DeletionVector) -> BitMap64:
    """Return the deleted rows' positions, from a vector that came in the file list."""
    try:
        padded = base64.b85decode(vector.url_or_data.translate(_Z85_TO_BASE85))
    except ValueError:
        raise _damaged("it is not Z85 text") from None
    return _positions(padded[: vector.size], vector)


def decode_stored(framed: bytes, vector: DeletionVector) -> BitMap64:
    """Return the deleted rows' positions, from a vector that was read from storage.

    `framed` holds the vector's length, its body, and the body's CRC-32.
    """
    length, body, checksum = framed[:4], framed[4:-4], framed[-4:]
    if int.from_bytes(length, "big") != vector.size or len(body) != vector.size:
        raise _damaged("its size is not the listed one")
    if int.from_bytes(checksum, "big") != zlib.crc32(body):
        raise _damaged("its checksum is wrong")
    return _positions(body, vector)


def drop_deleted(batch: pa.RecordBatch, first_row: int, deleted: BitMap64) -> pa.RecordBatch:
    """Remove the deleted rows of a batch that starts at `first_row` of its file."""
    end = first_row + batch.num_rows
    if not deleted.range_cardinality(first_row, end):
        return batch
    positions_in_batch = np.asarray(
        (deleted & BitMap64(range(first_row, end))).to_array(), np.int64
    )
    keep = np.ones(batch.num_rows, bool)
    keep[positions_in_batch - first_row] = False
    return batch.filter(keep)


def _positions(body: bytes, vector: DeletionVector) -> BitMap64:
    try:
        if body.startswith(_PORTABLE_MAGIC):
            positions = BitMap64.deserialize(body[4:])
        else:
            positions = _native_positions(body)
    except (ValueError, IndexError, struct.error):
        raise _damaged("its bitmap cannot be read") from None
    if len(positions) != vector.cardinality:
        raise _damaged("it does not hold the listed number of rows")
    return positions


def _native_positions(body: bytes) -> BitMap64:
    order = ">" if body.startswith(_NATIVE_MAGIC.to_bytes(4, "big")) else "<"
    magic, count, size = struct.unpack_from(f"{order}III", body)
    # A second bitmap would mean a file of over four billion rows.
    if magic != _NATIVE_MAGIC or count != 1:
        raise ValueError(magic)
    return BitMap64(iter(BitMap.deserialize(body[12 : 12 + size])))


def _damaged(problem: str) -> TableError:
    return TableError(
        f"a deletion vector is damaged: {problem}. "
        "Run again, and report it to the share's provider if it lasts."
    )
