"""Makes the target end with the newest row of each key, in whatever order the files come.

By default every row is sent as it is read, and `rows_to_resend` then repeats the newest. For a
target that may get a key only once, `find_superseded` first reads the key columns, which delays
the first row, so that older rows can be left out.
"""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np
import pyarrow as pa
from pyroaring import BitMap

from tap_atlassian_datalake.errors import TableError
from tap_atlassian_datalake.parsing import LATEST, shifted
from tap_atlassian_datalake.sharing.protocol import SharedFile
from tap_atlassian_datalake.sync.duplicates.keys import (
    Duplicates,
    KeyHashes,
    Resolution,
    RowVersions,
)
from tap_atlassian_datalake.sync.duplicates.mapped import MappedKeys
from tap_atlassian_datalake.sync.hashing import Mask
from tap_atlassian_datalake.sync.plan import Mode
from tap_atlassian_datalake.sync.rows import Admitted
from tap_atlassian_datalake.sync.scan import TableScan
from tap_atlassian_datalake.sync.spill import Records
from tap_atlassian_datalake.sync.tracker import NoLedger, Tracker

logger = logging.getLogger(__name__)


class DuplicateKeyError(TableError):
    """Different rows share a key, and nothing says which is newer."""

    def __init__(self, message: str, files: set[str]) -> None:
        super().__init__(message)
        self.files = files


class DuplicateCheck:
    """Logs the keys of one table through a run, across the snapshots that it reads."""

    def __init__(self, tracker: Tracker | None = None) -> None:
        """A tracker spares the look at delivered files, for a late row whose key is new."""
        self.found = False
        # The digests of the files in which the last comparison found a repeated key.
        self.files_with_repeats: set[str] = set()
        self._tracker = tracker or NoLedger()
        self._hashes = KeyHashes()
        self._mapped: dict[str, MappedKeys] = {}
        # Only files logged to their end have a number here. Numbers follow the order of sending.
        self._numbers: dict[str, int] = {}
        self._sent: set[int] = set()
        self._next_number = 0
        self._oldest_sent: datetime | None = None

    def close(self) -> None:
        """Free the temporary disk."""
        for hashes in self._all_hashes():
            hashes.close()

    def move_to(self, scan: TableScan) -> set[str]:
        """Forget the files that a new snapshot does not skip, and say which must be sent again.

        A file that has left may have overwritten a row of one that has stayed.
        """
        self._next_number += 1
        self._oldest_sent = None
        staying = {file.digest for file in scan.files.delivered}
        left = {self._numbers.pop(digest) for digest in self._numbers.keys() - staying}
        if not (left and staying):
            return set()
        self._log_keys(scan, scan.files.delivered, sent=False)
        overwritten = set().union(*(h.files_sharing_keys_with(left) for h in self._all_hashes()))
        return {digest for digest, number in self._numbers.items() if number in overwritten}

    def watch(
        self, scan: TableScan, file: SharedFile, parts: Iterator[Admitted], *, sent: bool = True
    ) -> Iterator[Admitted]:
        """Pass on a file's rows, noting their keys."""
        for part in parts:
            if part.batch.num_rows:
                if scan.spec.key:
                    self._hashes.log(part.batch.select(list(scan.spec.key)), self._next_number)
                for keys in self._mapped_keys(scan):
                    keys.log(scan.rules, part.batch, self._next_number)
                is_oldest = part.oldest < (self._oldest_sent or LATEST)
                if sent and is_oldest and not self._has_only_new_keys(scan, part):
                    self._oldest_sent = part.oldest
            yield part
        self._numbers[file.digest] = self._next_number
        if sent:
            self._sent.add(self._next_number)
        self._next_number += 1

    def rows_to_resend(self, scan: TableScan) -> Iterator[tuple[SharedFile, pa.RecordBatch]]:
        """After the last file, yield each newest row that an older one may have overwritten."""
        positions = self._compare(scan, lambda duplicates: duplicates.overwritten(self._sent))
        files = (*scan.files.delivered, *scan.files.to_read)
        for file, parts in scan.read([file for file in files if file.digest in positions]):
            for first_row, part in _numbered(parts):
                is_listed = _is_listed(positions[file.digest], first_row, part.batch.num_rows)
                yield file, part.batch.filter(is_listed)

    def find_superseded(self, scan: TableScan) -> dict[str, BitMap]:
        """Before the first file, give by file digest the positions of the superseded rows."""
        if scan.spec.key or self._mapped_keys(scan):
            self._log_keys(scan, scan.files.to_read, sent=True)
        return self._compare(scan, Duplicates.superseded)

    def _compare(
        self, scan: TableScan, choose: Callable[[Duplicates], Records]
    ) -> dict[str, BitMap]:
        """Check the repeated keys, and give by file digest the positions of the chosen rows."""
        if not (scan.spec.key or self._mapped_keys(scan)):
            return {}
        self._log_keys(scan, self._may_hold_newer_rows(scan), sent=False)
        for keys in self._mapped_keys(scan):
            self._check_mapped(scan, keys)
        candidates = self._files_with_duplicates(scan, self._hashes)
        order, self.files_with_repeats = scan.spec.roles.order, {f.digest for f in candidates}
        # The files are read again and their rows compared, since equal hashes may be chance.
        with closing(RowVersions(scan.spec.key, order)) as row_versions:
            for file, parts in scan.read(candidates, *order):
                for first_row, part in _numbered(parts):
                    row_versions.log(part.batch, self._numbers[file.digest], first_row)
            resolution = row_versions.resolve(choose)
        self.found |= bool(resolution.superseded_rows or resolution.ambiguous_keys)
        _report(resolution, scan, candidates)
        chosen = resolution.chosen
        return {digest: chosen[n] for digest, n in self._numbers.items() if n in chosen}

    def _has_only_new_keys(self, scan: TableScan, part: Admitted) -> bool:
        """Tell whether the ledger shows that no delivered file has a newer row of these keys.

        Such a row was read after these were stamped. The ledger lacks keys that a filter refuses.
        """
        return (
            bool(scan.files.delivered)
            and not (scan.spec.filters or self._mapped)
            and self._tracker.is_new(scan.keys_in(part.batch), since=part.oldest)
        )

    def _mapped_keys(self, scan: TableScan) -> list[MappedKeys]:
        for stream in scan.spec.maps:
            if stream.may_merge_rows and stream.alias not in self._mapped:
                self._mapped[stream.alias] = MappedKeys(stream)
        return list(self._mapped.values())

    def _all_hashes(self) -> list[KeyHashes]:
        return [self._hashes, *(keys.hashes for keys in self._mapped.values())]

    def _files_with_duplicates(self, scan: TableScan, hashes: KeyHashes) -> list[SharedFile]:
        numbers = hashes.files_with_duplicates(list(self._numbers.values()))
        files = (*scan.files.delivered, *scan.files.to_read)
        return [file for file in files if self._numbers.get(file.digest) in numbers]

    def _check_mapped(self, scan: TableScan, keys: MappedKeys) -> None:
        candidates, stream = self._files_with_duplicates(scan, keys.hashes), keys.stream
        key = f"the key ({', '.join(stream.key)}) that the stream map gives {stream.alias}"
        files = scan.read(candidates, *stream.key_inputs, keys_only=bool(scan.spec.key))
        batches = (part.batch for _, parts in files for part in parts)
        if shared := keys.count_shared(scan.rules, batches):
            problem = (
                f"{key} does not identify rows: {shared} of its values belong to different rows, "
                "live or deleted, and a target keeps only one. Correct the map's key"
            )
            _refuse(problem, scan, candidates)
        elif self._oldest_sent and not scan.plan.start.in_whole_read:
            logger.warning(
                "%s: an increment checks %s only among the rows that it reads. It must differ "
                "from every older row's, and never change.",
                scan.spec.name,
                key,
            )

    def _may_hold_newer_rows(self, scan: TableScan) -> Sequence[SharedFile]:
        """Give the skipped files that may hold a newer row version of a key that was sent."""
        delivered, start = scan.files.delivered, scan.plan.start
        if scan.plan.mode is Mode.RESUMED:
            return delivered
        if self._oldest_sent is None:
            return ()
        if start.history.has_duplicates:
            return delivered
        # A newer row version is not stamped earlier, so rows that are all new need no look back.
        fallback = shifted(start.cursor.value or LATEST, timedelta(microseconds=1))
        return [file for file in delivered if (file.stamps_before or fallback) > self._oldest_sent]

    def _log_keys(self, scan: TableScan, files: Sequence[SharedFile], *, sent: bool) -> None:
        """Read only the key columns of those files whose keys are not yet logged."""
        unlogged = [file for file in files if file.digest not in self._numbers]
        inputs = [name for keys in self._mapped_keys(scan) for name in keys.stream.key_inputs]
        for file, parts in scan.read(unlogged, *inputs, keys_only=True):
            for _ in self.watch(scan, file, parts, sent=sent):
                pass


def without_rows(parts: Iterator[Admitted], positions: BitMap) -> Iterator[Admitted]:
    """Drop the rows at these positions of a file."""
    for first_row, part in _numbered(parts):
        is_listed = _is_listed(positions, first_row, part.batch.num_rows)
        yield replace(part, batch=part.batch.filter(~is_listed))


def _report(resolution: Resolution, scan: TableScan, candidates: Sequence[SharedFile]) -> None:
    """Warn of superseded rows, and refuse a key that does not identify rows."""
    spec = scan.spec
    if resolution.ambiguous_keys:
        problem = (
            f"the key ({', '.join(spec.key)}) does not identify rows: {resolution.ambiguous_keys} "
            "of its values belong to different rows of the same row version, and a target keeps "
            "only one. Override the key with `key_properties` in the catalog"
        )
        _refuse(problem, scan, candidates)
    if resolution.superseded_rows:
        logger.warning(
            "%s: %d superseded rows repeat a key. The target ends with the newest row of each.",
            spec.name,
            resolution.superseded_rows,
        )


def _refuse(problem: str, scan: TableScan, candidates: Sequence[SharedFile]) -> None:
    if scan.context.settings.on_duplicate_key == "fail":
        message = f"{problem}, or set `on_duplicate_key` to `warn`."
        raise DuplicateKeyError(message, {file.digest for file in candidates})
    logger.warning("%s: %s (`on_duplicate_key` is `warn`).", scan.spec.name, problem)


def _numbered(parts: Iterator[Admitted]) -> Iterator[tuple[int, Admitted]]:
    """Give each part of a file with the position of its first row."""
    first_row = 0
    for part in parts:
        yield first_row, part
        first_row += part.batch.num_rows


def _is_listed(positions: BitMap, first_row: int, row_count: int) -> Mask:
    """Tell which of `row_count` rows, from `first_row` on, are among the positions."""
    hits = positions & BitMap(range(first_row, first_row + row_count))
    is_listed = np.zeros(row_count, bool)
    is_listed[np.asarray(hits.to_array(), np.int64) - first_row] = True
    return is_listed
