"""Finds keys that occur more than once, and which of their rows is the newest.

Every read logs 12 bytes a row in `KeyHashes`. Only the files in which that shows a duplicate are
read again, into `RowVersions`.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyroaring import BitMap

from tap_atlassian_datalake.sync.hashing import Hashes, hash_rows
from tap_atlassian_datalake.sync.spill import Records, RecordSpill, with_repeated_hash

_KEY = np.dtype([("hash", "u8"), ("file", "u4")])
_ORDER = ("order0", "order1", "order2")
# Two hashes of the key make 128 bits, so that different keys are not taken for one.
_ROW_VERSION = np.dtype(
    [
        ("hash", "u8"),
        ("check", "u8"),
        *((name, "i8") for name in _ORDER),
        ("content", "u8"),
        ("file", "u4"),
        ("row", "u4"),
    ]
)
KEY_HASH_BYTES, ROW_VERSION_BYTES = _KEY.itemsize, _ROW_VERSION.itemsize
_LOWEST = np.iinfo(np.int64).min


class KeyHashes(RecordSpill):
    """Logs the hash of each key with the number of its file. The caller numbers the files."""

    def log(self, keys: pa.RecordBatch, file: int) -> None:
        """Note the keys of some of a file's rows."""
        self.log_hashes(hash_rows(keys.columns, seed=1), file)

    def log_hashes(self, hashes: Hashes, files: int | NDArray[np.integer]) -> None:
        """Note hashes of keys, with one file's number for all or one for each."""
        records = np.empty(len(hashes), _KEY)
        records["hash"], records["file"] = hashes, files
        self.add(records)

    def files_with_duplicates(self, among: Collection[int]) -> set[int]:
        """Give those of the files that hold a key which occurs twice among them."""
        found, files = set(), np.fromiter(among, np.uint32)
        for duplicates in map(with_repeated_hash, self.parts()):
            relevant = duplicates[np.isin(duplicates["file"], files)]
            found.update(np.unique(with_repeated_hash(relevant)["file"]).tolist())
        return found

    def files_sharing_keys_with(self, others: Collection[int]) -> set[int]:
        """Give the files that hold a key which one of the others holds too."""
        found, files = set(), np.fromiter(others, np.uint32)
        for duplicates in map(with_repeated_hash, self.parts()):
            theirs = duplicates["hash"][np.isin(duplicates["file"], files)]
            found.update(
                np.unique(duplicates["file"][np.isin(duplicates["hash"], theirs)]).tolist()
            )
        return found


@dataclass
class Resolution:
    """The result of comparing the rows of every repeated key."""

    superseded_rows: int = 0
    # Keys with rows that tie in order and differ in content.
    ambiguous_keys: int = 0
    # By file number, the positions of every row but the newest of each key.
    superseded: defaultdict[int, BitMap] = field(default_factory=lambda: defaultdict(BitMap))


@dataclass(frozen=True)
class Duplicates:
    """Rows whose key occurs more than once, by key and then from oldest to newest."""

    rows: Records
    # Where each key's rows start, and for each row whether it ties with the one before.
    starts: NDArray[np.intp]
    ties: NDArray[np.bool_]

    @property
    def newest(self) -> NDArray[np.intp]:
        """The index of each key's newest row."""
        return np.append(self.starts[1:] - 1, len(self.rows) - 1)

    def count_keys(self, rows: NDArray[np.bool_]) -> int:
        """Count the keys that have any of these rows."""
        return int(np.logical_or.reduceat(rows, self.starts).sum())


class RowVersions(RecordSpill):
    """Logs each row's key, row version, content and position, to compare rows that share a key."""

    def __init__(self, key: Sequence[str], order: Sequence[str]) -> None:
        super().__init__()
        self._key, self._order = list(key), order

    def log(self, batch: pa.RecordBatch, file: int, first_row: int) -> None:
        """Note rows that start at `first_row` of a file."""
        records = np.zeros(batch.num_rows, _ROW_VERSION)
        keys = batch.select(self._key).columns
        records["hash"], records["check"] = hash_rows(keys, seed=1), hash_rows(keys, seed=2)
        for slot, name in zip(_ORDER, self._order, strict=False):
            records[slot] = batch[name].cast(pa.int64()).fill_null(_LOWEST).to_numpy()
        records["content"] = hash_rows(batch.columns, seed=3)
        records["file"], records["row"] = file, np.arange(first_row, first_row + batch.num_rows)
        self.add(records)

    def duplicates(self) -> Iterator[Duplicates]:
        """Yield the repeated keys, some at a time."""
        for candidates in map(with_repeated_hash, self.parts()):
            by = ("row", "file", *reversed(_ORDER), "check", "hash")
            rows = candidates[np.lexsort([candidates[name] for name in by])]
            continues = _same_as_previous(rows, "hash", "check")
            in_group = continues | np.roll(continues, -1)
            rows, continues = rows[in_group], continues[in_group]
            if len(rows):
                ties = continues & _same_as_previous(rows, *_ORDER)
                yield Duplicates(rows, np.flatnonzero(~continues), ties)

    def resolve(self) -> Resolution:
        """Count the repeated keys' rows, and collect the positions of the superseded ones."""
        resolution = Resolution()
        for duplicates in self.duplicates():
            rows, older = duplicates.rows, np.delete(duplicates.rows, duplicates.newest)
            conflicts = duplicates.ties & ~_same_as_previous(rows, "content")
            resolution.ambiguous_keys += duplicates.count_keys(conflicts)
            resolution.superseded_rows += len(rows) - len(duplicates.starts) - int(conflicts.sum())
            for file in np.unique(older["file"]).tolist():
                resolution.superseded[file].update(older["row"][older["file"] == file].tolist())
        return resolution


def _same_as_previous(rows: Records, *names: str) -> NDArray[np.bool_]:
    same = np.zeros(len(rows), bool)
    same[1:] = np.logical_and.reduce([rows[name][1:] == rows[name][:-1] for name in names])
    return same
