"""Matches the share's rows with the copy's by hashes on temporary disk, so memory stays flat."""

import threading
from array import array
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import Any

import numpy as np
import pyarrow as pa
from pyroaring import BitMap64

from tap_atlassian_datalake.sync.hashing import Mask, hash_rows
from tap_atlassian_datalake.sync.spill import Records, RecordSpill

_MARKS = ("in_copy", "deleted", "filtered", "pending", "was_sent", "optional")


@dataclass
class Differences:
    """What one table's comparison found. Rows are named by their position on their own side."""

    rows: int = 0
    pending: int = 0
    # The share's rows.
    missing: BitMap64 = field(default_factory=BitMap64)
    different: BitMap64 = field(default_factory=BitMap64)
    # The copy's rows.
    extra: BitMap64 = field(default_factory=BitMap64)
    columns: set[str] = field(default_factory=set)
    copy_repeats_keys: bool = False


def record_type(column_count: int) -> np.dtype[Any]:
    """Give the type of what is logged for each row of either side."""
    return np.dtype(
        [
            # Two hashes of the key make 128 bits, so that different keys are not taken for one.
            ("hash", "u8"),
            ("check", "u8"),
            ("content", "u8"),
            ("position", "u8"),
            # `content` decides whether rows differ. These only name the columns.
            ("cells", "u2", (column_count,)),
            *((name, "?") for name in _MARKS),
        ]
    )


class RowHashes(RecordSpill):
    """Logs the hashes of both sides' rows, and matches them.

    With no key, a row is its own key, and each repeat of it counts.
    """

    def __init__(self, key: Sequence[str], columns: Sequence[str]) -> None:
        super().__init__()
        self._key, self._columns = [columns.index(name) for name in key], columns
        self._lock = threading.Lock()
        self._record = record_type(len(columns))

    def log(self, spelled: pa.RecordBatch, first_position: int, **marks: Mask | bool) -> None:
        """Note rows and their marks, from any thread.

        - `in_copy` gives the side.
        - `deleted` is a tombstone, and `filtered` one that stands for a row which a filter refused.
        - `pending` says that the next run sends the row, so a difference is not damage.
        - `was_sent` says that the key was live in the target, so its absence is damage even then.
        - `optional` says that the row need not be on the other side.
        """
        records = np.zeros(spelled.num_rows, self._record)
        keys = [spelled.column(at) for at in self._key] or spelled.columns
        records["hash"], records["check"] = hash_rows(keys, seed=1), hash_rows(keys, seed=2)
        cells = [hash_rows([column]) for column in spelled.columns]
        records["content"] = hash_rows(list(map(pa.array, cells)))
        records["cells"] = np.stack(cells, axis=1)
        records["position"] = np.arange(first_position, first_position + len(records))
        for name, mark in marks.items():
            records[name] = mark
        with self._lock:
            self.add(records)

    def differences(self, *, allows_pending: bool) -> Differences:
        """Compare the sides. Of the share's rows that have one key, the last logged counts."""
        found = Differences()
        for part in filter(len, self.parts()):
            order = np.lexsort([part[name] for name in ("position", "in_copy", "check", "hash")])
            rows = part.take(order)
            rows["pending"] &= allows_pending
            self._compare(rows, found)
        return found

    def _compare(self, rows: Records, found: Differences) -> None:
        """Match rows that are sorted by key, with the share's before the copy's."""
        hashes, checks, in_copy = rows["hash"], rows["check"], rows["in_copy"]
        continues = np.append(False, (hashes[1:] == hashes[:-1]) & (checks[1:] == checks[:-1]))
        starts, group = np.flatnonzero(~continues), np.cumsum(~continues) - 1

        def in_group(mask: Mask) -> Any:
            return np.add.reduceat(mask, starts, dtype=np.int64)[group]

        def rank(mask: Mask) -> Any:
            before = np.cumsum(mask, dtype=np.int64) - mask
            return before - before[starts][group]

        superseded = np.roll(continues & ~in_copy, -1) & bool(self._key)
        live = ~(in_copy | rows["deleted"] | superseded)
        expected = live & ~rows["optional"]
        missing = expected & (rank(expected) >= in_group(in_copy))
        unmatched = in_copy & (rank(in_copy) >= in_group(live))
        # A key that the share has deleted is never optional. A filtered one may be another job's.
        is_ours = in_group(~(in_copy | superseded | rows["filtered"])) > 0
        extra = unmatched & (is_ours | ~rows["optional"])
        different = expected & ~missing & (rows["content"] != np.roll(rows["content"], -1))
        different &= bool(self._key)
        repeats = in_copy & (rank(in_copy) > 0) & bool(self._key)
        # Only a key's newest row counts: an older one always differs from what was sent.
        pending = (in_group(rows["pending"] & ~superseded) > 0) & ~repeats
        pending &= ~(missing & rows["was_sent"])

        found.copy_repeats_keys |= bool((repeats & extra).any())
        found.rows += int(expected.sum())
        found.pending += int((pending & (missing | extra | different)).sum())
        kinds = ((found.missing, missing), (found.extra, extra), (found.different, different))
        for positions, wrong in kinds:
            positions.update(array("Q", rows["position"][wrong & ~pending].tobytes()))
        at = np.flatnonzero(different & ~pending)
        differs = (rows["cells"][at] != rows["cells"][at + 1]).any(axis=0)
        found.columns.update(compress(self._columns, differs))
