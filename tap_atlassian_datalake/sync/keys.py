"""Reads the key columns of files before their rows, and keeps the hashes on temporary disk.

The log lasts for a table's whole sync. So if the table moves, only its new files are read.
"""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tap_atlassian_datalake.parsing import LATEST
from tap_atlassian_datalake.sharing.protocol import SharedFile
from tap_atlassian_datalake.sync.duplicates.keys import KeyHashes
from tap_atlassian_datalake.sync.duplicates.mapped import MappedKeys
from tap_atlassian_datalake.sync.hashing import Hashes, Mask, hash_rows
from tap_atlassian_datalake.sync.json_text import text_bytes
from tap_atlassian_datalake.sync.rows import Admitted
from tap_atlassian_datalake.sync.scan import TableScan
from tap_atlassian_datalake.sync.spec import DELETED_AT, MappedStream, StreamSpec


class TargetKeys(NamedTuple):
    """Some of one alias's keys in the target: their hashes, and which are those of live rows."""

    alias: str
    hashes: Hashes
    live: Mask

    @classmethod
    def of(cls, stream: MappedStream, rows: pa.RecordBatch) -> "TargetKeys":
        """Hash the keys of mapped rows, as the ledger does. With no key, every hash is 0."""
        texts = [text_bytes(rows[name]) for name in stream.key]
        hashes = hash_rows(texts) if texts else np.zeros(rows.num_rows, np.uint64)
        return cls(stream.alias, hashes, np.asarray(rows[DELETED_AT].is_null()))


@dataclass
class LoggedFile:
    """What the log knows of a file."""

    # The file's number in the logs of hashes.
    number: int
    # None of its rows is stamped earlier.
    oldest: datetime = LATEST
    # The alias of each batch of `TargetKeys`, and where the batch is stored. None if not logged.
    batches: list[tuple[str, int]] | None = field(default=None, repr=False)


class KeyLog:
    """The keys of one table's files: the table's own, and those that the target gets."""

    def __init__(self, spec: StreamSpec) -> None:
        self.table_keys = KeyHashes()
        # For each map that may give different rows one key.
        self.mapped_keys = [MappedKeys(stream) for stream in spec.maps if stream.may_merge_rows]
        self._files: dict[str, LoggedFile] = {}
        self._next_number = 0
        self._target_keys = tempfile.TemporaryFile()  # noqa: SIM115

    def close(self) -> None:
        """Free the temporary disk."""
        self._target_keys.close()
        for hashes in (self.table_keys, *(keys.hashes for keys in self.mapped_keys)):
            hashes.close()

    def __len__(self) -> int:
        return len(self._files)

    def __getitem__(self, file: SharedFile) -> LoggedFile:
        return self._files[file.digest]

    def log(self, scan: TableScan, files: Sequence[SharedFile]) -> None:
        """Read the table's keys from those of these files that are not yet logged."""
        for file, parts in scan.read_keys([f for f in files if f.digest not in self._files]):
            self._log_file(scan, file, parts, with_target_keys=False)

    def target_keys(
        self, scan: TableScan, files: Sequence[SharedFile]
    ) -> Iterator[tuple[SharedFile, Iterator[TargetKeys]]]:
        """Yield each file with this worker's keys in the target. This logs the table's keys too."""
        unread = [f for f in files if f.digest not in self._files or self[f].batches is None]
        for file, parts in scan.read_keys(unread):
            self._log_file(scan, file, parts, with_target_keys=True)
        for file in files:
            yield file, map(self._load, self[file].batches or ())

    def _log_file(
        self,
        scan: TableScan,
        file: SharedFile,
        parts: Iterator[Admitted],
        *,
        with_target_keys: bool,
    ) -> None:
        # The hashes of a file that is not read to its end stay under a number that no file has.
        logged, self._next_number = LoggedFile(self._next_number), self._next_number + 1
        batches = []
        for part in (part for part in parts if part.batch.num_rows):
            logged.oldest = min(logged.oldest, part.oldest)
            if scan.spec.key:
                self.table_keys.log(part.batch.select(list(scan.spec.key)), logged.number)
            for keys in self.mapped_keys:
                keys.log(scan.rules, part.batch, logged.number)
            for stream, rows in scan.keys_in(part.batch) if with_target_keys else ():
                batches.append(self._store(TargetKeys.of(stream, rows)))
        logged.batches = batches if with_target_keys else None
        self._files[file.digest] = logged

    def _store(self, keys: TargetKeys) -> tuple[str, int]:
        offset = self._target_keys.seek(0, 2)
        np.save(self._target_keys, keys.hashes)
        np.save(self._target_keys, keys.live)
        return keys.alias, offset

    def _load(self, batch: tuple[str, int]) -> TargetKeys:
        alias, offset = batch
        self._target_keys.seek(offset)
        return TargetKeys(alias, np.load(self._target_keys), np.load(self._target_keys))
