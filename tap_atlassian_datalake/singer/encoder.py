"""Encodes Arrow batches as lines of JSON, with no Python work for each row.

Each line is a sequence of pieces, alternating between literals such as `,"name":"` and values. All
the pieces go into one string array, and Arrow's `take` then gathers them in line order, which is
faster than polars' row writer.

The cost of `take` grows with the number of pieces. So a column with only a few possible texts, such
as a boolean or a constant, is merged into the literal beside it.
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tap_atlassian_datalake.delta.arrays import text_array, text_buffers
from tap_atlassian_datalake.sync.json_text import column_text
from tap_atlassian_datalake.sync.spec import DELETED_AT

# A block fits the enlarged pipe buffer, so the target reads one block while the next is built.
_BLOCK_BYTES = 768 * 1024
_CACHE_LINE_ITEMS = 16
# Joining two literals multiplies their numbers of forms, and each of `picks` must fit in a byte.
_MAX_FORMS = 64
# Each form of a literal holds its own copy of a constant.
_LONGEST_CONSTANT = 256

_Picks = NDArray[np.integer]


@dataclass(frozen=True)
class _Values:
    """A piece whose text differs from row to row. `valid` is 0 for the rows that are null."""

    texts: pa.Array
    valid: _Picks | None


@dataclass(frozen=True)
class _Literal:
    """A piece whose text is one of a few forms.

    `picks` holds the index in `forms` for each row, or is 0 if every row has the same form.
    """

    forms: Sequence[str]
    picks: _Picks | int = 0

    def followed_by(self, other: "_Literal") -> "_Literal":
        """Join two literals into one, which has a form for each pair of their forms."""
        forms = [first + second for second in other.forms for first in self.forms]
        return _Literal(forms, self.picks + len(self.forms) * other.picks)


def json_lines(batch: pa.RecordBatch) -> Iterator[memoryview]:
    """Yield blocks of lines, each line one row's JSON object with no line feed inside."""
    return _encode_lines(batch, _Literal(["{"]), "}\n")


def record_messages(
    batch: pa.RecordBatch, stream: str, version: int | None, extracted_at: datetime
) -> Iterator[memoryview]:
    """Yield blocks of the batch's RECORD lines. Only live rows carry the activation version."""

    def opening(**versioned: int) -> str:
        envelope = {"type": "RECORD", "stream": stream, **versioned}
        envelope["time_extracted"] = extracted_at.isoformat()
        return json.dumps(envelope, separators=(",", ":"))[:-1] + ',"record":{'

    live = opening() if version is None else opening(version=version)
    openings = _literal_by_validity(_validity(batch[DELETED_AT]), opening(), live)
    return _encode_lines(batch, openings, "}}\n")


def _encode_lines(batch: pa.RecordBatch, opening: _Literal, ending: str) -> Iterator[memoryview]:
    """Yield blocks of lines, with each row's fields between `opening` and `ending`."""
    rows = batch.num_rows
    pieces = _join_adjacent_literals([opening, *_column_pieces(batch), _Literal([ending])])
    # `places[piece, row]` is the index of that piece's text in `every_text`. Index 0 is the empty
    # string, which stands in for a null value.
    places, row_numbers = _index_matrix(len(pieces), rows), np.arange(rows, dtype=np.int32)
    forms = ["", *(form for piece in pieces if isinstance(piece, _Literal) for form in piece.forms)]
    texts, next_form, next_value, row_bytes = [pa.array(forms, pa.string())], 1, len(forms), 0
    for piece, place in zip(pieces, places, strict=True):
        if isinstance(piece, _Literal):
            np.add(piece.picks, next_form, out=place, dtype=np.int32)
            next_form += len(piece.forms)
            row_bytes += len(piece.forms[0])
        else:
            np.add(row_numbers, next_value, out=place)
            if piece.valid is not None:
                np.multiply(place, piece.valid, out=place)
            offsets, data = text_buffers(piece.texts)
            texts.append(text_array(offsets, data))
            next_value += rows
            row_bytes += data.size // max(rows, 1)
    every_text = pa.concat_arrays(texts)
    del pieces, texts
    step = max(_BLOCK_BYTES // row_bytes, 1)
    for start in range(0, rows, step):
        by_row = places[:, start : start + step].T.ravel()
        yield text_buffers(pc.take(every_text, by_row, boundscheck=False))[1].data


def _column_pieces(batch: pa.RecordBatch) -> Iterator[_Literal | _Values]:
    """Yield the pieces that make up each column's `"name":value`."""
    for index, (name, column) in enumerate(zip(batch.schema.names, batch.columns, strict=True)):
        label = f"{',' if index else ''}{json.dumps(name)}:"
        null = f"{label}null"
        if column.null_count == len(column):
            yield _Literal([null])
        elif pa.types.is_boolean(column.type):
            picks = column.cast(pa.uint8()).fill_null(2).to_numpy()
            yield _Literal([f"{label}false", f"{label}true", null], picks)
        elif (constant := _constant(column)) is not None:
            yield _literal_by_validity(_validity(column), label + constant, null)
        else:
            text = column_text(column)
            valid = _validity(text.texts)
            yield _literal_by_validity(valid, label + text.opening, null)
            yield _Values(text.texts, valid)
            if text.closing:
                yield _literal_by_validity(valid, text.closing, "")


def _join_adjacent_literals(pieces: Sequence[_Literal | _Values]) -> list[_Literal | _Values]:
    joined = [pieces[0]]
    for piece in pieces[1:]:
        last = joined[-1]
        if (
            isinstance(last, _Literal)
            and isinstance(piece, _Literal)
            and len(last.forms) * len(piece.forms) <= _MAX_FORMS
        ):
            joined[-1] = last.followed_by(piece)
        else:
            joined.append(piece)
    return joined


def _constant(column: pa.Array) -> str | None:
    """Return a column's value as JSON, if all its non-null values are the same short one."""
    if not (pa.types.is_string(column.type) or pa.types.is_integer(column.type)):
        return None
    first, last = column[0], column[-1]
    if not first.is_valid or first != last or pc.equal(column, first).false_count:
        return None
    text = json.dumps(first.as_py(), ensure_ascii=False)
    return text if len(text) <= _LONGEST_CONSTANT else None


def _literal_by_validity(valid: _Picks | None, if_valid: str, if_null: str) -> _Literal:
    return _Literal([if_valid]) if valid is None else _Literal([if_null, if_valid], valid)


def _validity(array: pa.Array) -> _Picks | None:
    """Return 1 for each value and 0 for each null, or None if there is no null."""
    if not array.null_count:
        return None
    bits = np.frombuffer(array.buffers()[0], np.uint8)
    return np.unpackbits(bits, count=array.offset + len(array), bitorder="little")[array.offset :]


def _index_matrix(height: int, width: int) -> NDArray[np.int32]:
    """Allocate an uninitialized matrix of 32-bit integers.

    The memory comes from Arrow's pool, which reuses large blocks. numpy would fault in new pages
    for each batch.
    """
    # Pad the rows: if they were a power of two apart, they would compete for the same cache sets.
    padded = width + _CACHE_LINE_ITEMS
    cells = np.frombuffer(pa.allocate_buffer(4 * height * padded), np.int32)
    return cells.reshape(height, padded)[:, :width]
