"""Makes the target end with the newest row of each key, in whatever order the files came."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import closing

import numpy as np
import pyarrow as pa

from tap_atlassian_datalake.errors import DuplicateKeyError
from tap_atlassian_datalake.sharing.protocol import SharedFile
from tap_atlassian_datalake.sync.keys import KeyLedger, Verdict, VersionLedger
from tap_atlassian_datalake.sync.snapshot import Snapshot

logger = logging.getLogger(__name__)


class RepeatCheck:
    """Follows the keys of one table through a run, across the snapshots that it reads."""

    def __init__(self) -> None:
        self._ledger = KeyLedger()
        # Only files logged to their end have a number here. Numbers follow the order of sending.
        self._numbers: dict[str, int] = {}
        self._sent: set[int] = set()
        self._left: set[int] = set()
        self._next_number = 0

    def close(self) -> None:
        """Give back the temporary disk."""
        self._ledger.close()

    def log(self, snapshot: Snapshot, batch: pa.RecordBatch) -> None:
        """Note the keys of some rows of the current file."""
        if snapshot.spec.key and batch.num_rows:
            self._ledger.log(batch.select(list(snapshot.spec.key)), self._next_number)

    def end_file(self, file: SharedFile, *, sent: bool) -> None:
        """Close the current file."""
        self._numbers[file.digest] = self._next_number
        if sent:
            self._sent.add(self._next_number)
        self._next_number += 1

    def move_to(self, snapshot: Snapshot) -> set[str]:
        """Forget the files that a new snapshot does not skip, and say which must be sent again.

        A file that has left may have overwritten a row of one that has stayed.
        """
        self._next_number += 1
        staying = {file.digest for file in snapshot.files.delivered}
        self._left |= {self._numbers.pop(digest) for digest in self._numbers.keys() - staying}
        suspect = set()
        if self._left and staying:
            self.scan(snapshot, snapshot.files.delivered)
            suspect = self._ledger.files_sharing_keys_with(self._left)
        self._left = set()
        return {digest for digest, number in self._numbers.items() if number in suspect}

    def scan(self, snapshot: Snapshot, files: Sequence[SharedFile]) -> None:
        """Log the keys of files that an earlier run sent."""
        unlogged = [file for file in files if file.digest not in self._numbers]
        for file, parts in snapshot.read(unlogged, keys_only=True):
            for part in parts:
                self.log(snapshot, part.batch)
            self.end_file(file, sent=False)

    def suspects(self, files: Sequence[SharedFile]) -> list[SharedFile]:
        """Give the files that seem to hold a repeated key."""
        numbers = self._ledger.files_with_repeats(list(self._numbers.values()))
        return [file for file in files if self._numbers.get(file.digest) in numbers]

    def judge(self, snapshot: Snapshot, suspects: Sequence[SharedFile]) -> Verdict:
        """Read the suspect files again and compare their rows."""
        spec = snapshot.spec
        with closing(VersionLedger(spec.key, spec.roles.order)) as versions:
            for file, parts in snapshot.read(suspects, with_order=True):
                for first_row, batch in _numbered(part.batch for part in parts):
                    versions.log(batch, self._numbers[file.digest], first_row)
            return versions.judge(self._sent)

    def newest_rows(
        self, snapshot: Snapshot, suspects: Sequence[SharedFile], verdict: Verdict
    ) -> Iterator[pa.RecordBatch]:
        """Yield the rows that must be sent again to be the last of their key."""
        files = [file for file in suspects if self._numbers[file.digest] in verdict.resend]
        for file, parts in snapshot.read(files):
            rows = np.asarray(verdict.resend[self._numbers[file.digest]].to_array(), np.int64)
            for first_row, batch in _numbered(part.batch for part in parts):
                start, end = np.searchsorted(rows, [first_row, first_row + batch.num_rows])
                yield batch.take(rows[start:end] - first_row)


def report(verdict: Verdict, snapshot: Snapshot, on_duplicate_key: str) -> None:
    """Warn of superseded rows, and refuse a key that does not identify rows."""
    spec = snapshot.spec
    if verdict.ambiguous_keys:
        problem = (
            f"the key ({', '.join(spec.key)}) does not identify rows: {verdict.ambiguous_keys} "
            "of its values belong to different rows of the same version, and a target keeps only "
            "one. Override the key with `key_properties` in the catalog"
        )
        if on_duplicate_key == "fail":
            raise DuplicateKeyError(f"{problem}, or set `on_duplicate_key` to `warn`.")
        logger.warning("%s: %s (`on_duplicate_key` is `warn`).", spec.name, problem)
    if verdict.superseded_rows:
        logger.warning(
            "%s: %d superseded rows repeat a key. The target ends with the newest row of each.",
            spec.name,
            verdict.superseded_rows,
        )


def _numbered(batches: Iterator[pa.RecordBatch]) -> Iterator[tuple[int, pa.RecordBatch]]:
    first_row = 0
    for batch in batches:
        yield first_row, batch
        first_row += batch.num_rows
