"""Makes the target end with the newest row of each key, in whatever order the files came."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import closing
from datetime import datetime, timedelta

import numpy as np
import pyarrow as pa

from tap_atlassian_datalake.errors import TableError
from tap_atlassian_datalake.parsing import LATEST, shifted
from tap_atlassian_datalake.sharing.protocol import SharedFile
from tap_atlassian_datalake.sync.duplicates.keys import KeyHashes, Resolution, RowVersions
from tap_atlassian_datalake.sync.duplicates.mapped import MappedKeys
from tap_atlassian_datalake.sync.plan import Mode
from tap_atlassian_datalake.sync.rows import Admitted
from tap_atlassian_datalake.sync.scan import TableScan

logger = logging.getLogger(__name__)


class DuplicateKeyError(TableError):
    """Different rows share a key, and nothing says which is newer."""

    def __init__(self, message: str, files: set[str]) -> None:
        super().__init__(message)
        self.files = files


class DuplicateCheck:
    """Follows the keys of one table through a run, across the snapshots that it reads."""

    def __init__(self) -> None:
        self.found = False
        self._hashes = KeyHashes()
        self._mapped: dict[str, MappedKeys] = {}
        # Only files logged to their end have a number here. Numbers follow the order of sending.
        self._numbers: dict[str, int] = {}
        self._sent: set[int] = set()
        self._next_number = 0
        self._oldest_sent: datetime | None = None

    def close(self) -> None:
        """Give back the temporary disk."""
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
        self._log_delivered(scan, scan.files.delivered)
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
                if sent:
                    self._oldest_sent = min(part.oldest, self._oldest_sent or LATEST)
            yield part
        self._numbers[file.digest] = self._next_number
        if sent:
            self._sent.add(self._next_number)
        self._next_number += 1

    def rows_to_resend(self, scan: TableScan) -> Iterator[tuple[SharedFile, pa.RecordBatch]]:
        """After the last file, yield each newest row that an older one may have overwritten."""
        if not (scan.spec.key or self._mapped_keys(scan)):
            return
        self._log_delivered(scan, self._may_hold_newer_rows(scan))
        for keys in self._mapped_keys(scan):
            self._check_mapped(scan, keys)
        candidates = self._files_with_duplicates(scan, self._hashes)
        resolution = self._resolve(scan, candidates)
        self.found |= bool(resolution.superseded_rows or resolution.ambiguous_keys)
        _report(resolution, scan, candidates)
        resend = [file for file in candidates if self._numbers[file.digest] in resolution.resend]
        for file, parts in scan.read(resend):
            rows = np.asarray(resolution.resend[self._numbers[file.digest]].to_array(), np.int64)
            for first_row, batch in _numbered(parts):
                start, end = np.searchsorted(rows, [first_row, first_row + batch.num_rows])
                yield file, batch.take(rows[start:end] - first_row)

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

    def _log_delivered(self, scan: TableScan, files: Sequence[SharedFile]) -> None:
        unlogged = [file for file in files if file.digest not in self._numbers]
        inputs = [name for keys in self._mapped_keys(scan) for name in keys.stream.key_inputs]
        for file, parts in scan.read(unlogged, *inputs, keys_only=True):
            for _ in self.watch(scan, file, parts, sent=False):
                pass

    def _resolve(self, scan: TableScan, candidates: Sequence[SharedFile]) -> Resolution:
        """Read the files again and compare their rows, since equal hashes may be chance."""
        order = scan.spec.roles.order
        with closing(RowVersions(scan.spec.key, order)) as row_versions:
            for file, parts in scan.read(candidates, *order):
                for first_row, batch in _numbered(parts):
                    row_versions.log(batch, self._numbers[file.digest], first_row)
            return row_versions.resolve(self._sent)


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
    if scan.source.settings.on_duplicate_key == "fail":
        message = f"{problem}, or set `on_duplicate_key` to `warn`."
        raise DuplicateKeyError(message, {file.digest for file in candidates})
    logger.warning("%s: %s (`on_duplicate_key` is `warn`).", scan.spec.name, problem)


def _numbered(parts: Iterator[Admitted]) -> Iterator[tuple[int, pa.RecordBatch]]:
    first_row = 0
    for part in parts:
        yield first_row, part.batch
        first_row += part.batch.num_rows
