"""Finds a snapshot's superseded rows from its key columns, so that each key is sent only once."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from datetime import timedelta

import numpy as np
from pyroaring import BitMap

from tap_atlassian_datalake.errors import TableError
from tap_atlassian_datalake.parsing import LATEST, shifted
from tap_atlassian_datalake.sharing.protocol import SharedFile
from tap_atlassian_datalake.sync.duplicates.keys import KeyHashes, RowVersions
from tap_atlassian_datalake.sync.duplicates.mapped import MappedKeys
from tap_atlassian_datalake.sync.files import FileChoice
from tap_atlassian_datalake.sync.keys import KeyLog
from tap_atlassian_datalake.sync.plan import Mode, Plan
from tap_atlassian_datalake.sync.rows import Admitted
from tap_atlassian_datalake.sync.scan import TableScan

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Repeats:
    """The files that have a repeated key, by digest, and the positions of their older rows."""

    superseded: dict[str, BitMap] = field(default_factory=dict)

    def newest_rows(self, file: SharedFile, parts: Iterator[Admitted]) -> Iterator[Admitted]:
        """Leave a file's superseded rows out."""
        positions = self.superseded.get(file.digest)
        for first_row, part in _numbered(parts):
            if not positions:
                yield part
                continue
            hits = positions & BitMap(range(first_row, first_row + part.batch.num_rows))
            is_newest = np.ones(part.batch.num_rows, bool)
            is_newest[np.asarray(hits.to_array(), np.int64) - first_row] = False
            yield replace(part, batch=part.batch.filter(is_newest))


def find_repeats(scan: TableScan, keys: KeyLog, files: Sequence[SharedFile]) -> Repeats:
    """Compare the rows that share a key in these files, and refuse those that tie."""
    spec = scan.spec
    if not (spec.key or keys.mapped_keys):
        return Repeats()
    keys.log(scan, files)
    for mapped in keys.mapped_keys:
        _check_mapped(scan, mapped, _with_duplicates(keys, mapped.hashes, files))
    candidates = _with_duplicates(keys, keys.table_keys, files)
    # The files are read again and their rows compared, since equal hashes may be chance.
    with closing(RowVersions(spec.key, spec.roles.order)) as row_versions:
        for number, (_, parts) in enumerate(scan.read(candidates, *spec.roles.order)):
            for first_row, part in _numbered(parts):
                row_versions.log(part.batch, number, first_row)
        resolution = row_versions.resolve()
    if resolution.ambiguous_keys:
        _refuse(
            scan,
            f"the key ({', '.join(spec.key)}) does not identify rows: {resolution.ambiguous_keys} "
            "of its values belong to different rows of the same row version, and a target keeps "
            "only one. Override the key with `key_properties` in the catalog",
        )
    if resolution.superseded_rows:
        logger.warning(
            "%s: %d superseded rows repeat a key. The target ends with the newest row of each.",
            spec.name,
            resolution.superseded_rows,
        )
    return Repeats({file.digest: resolution.superseded[n] for n, file in enumerate(candidates)})


def files_to_compare(
    plan: Plan, scan: TableScan, keys: KeyLog, files: FileChoice
) -> Sequence[SharedFile]:
    """Give the files to read, and the delivered ones that may hold a newer row of their keys."""
    start = plan.start
    if not (scan.spec.key or keys.mapped_keys):
        return ()
    if plan.mode is Mode.RESUMED or start.in_whole_read:
        return (*files.to_read, *files.delivered)
    keys.log(scan, files.to_read)
    if (oldest := min((keys[file].oldest for file in files.to_read), default=LATEST)) == LATEST:
        return ()
    for mapped in keys.mapped_keys:
        logger.warning(
            "%s: an increment checks %s only among the rows that it reads. It must differ "
            "from every older row's, and never change.",
            scan.spec.name,
            _describe(mapped),
        )
    # A newer row version is not stamped earlier, so rows that are all new need no look back.
    fallback = shifted(start.cursor.value or LATEST, timedelta(microseconds=1))
    newer = (
        file
        for file in files.delivered
        if start.history.has_duplicates or (file.stamps_before or fallback) > oldest
    )
    return (*files.to_read, *newer)


def _with_duplicates(
    keys: KeyLog, hashes: KeyHashes, files: Sequence[SharedFile]
) -> list[SharedFile]:
    numbers = hashes.files_with_duplicates([keys[file].number for file in files])
    return [file for file in files if keys[file].number in numbers]


def _check_mapped(scan: TableScan, keys: MappedKeys, candidates: Sequence[SharedFile]) -> None:
    files = scan.read(candidates, *keys.stream.key_inputs, keys_only=bool(scan.spec.key))
    batches = (part.batch for _, parts in files for part in parts)
    if shared := keys.count_shared(scan.rules, batches):
        _refuse(
            scan,
            f"{_describe(keys)} does not identify rows: {shared} of its values belong to different "
            "rows, live or deleted, and a target keeps only one. Correct the map's key",
        )


def _describe(keys: MappedKeys) -> str:
    return f"the key ({', '.join(keys.stream.key)}) that the stream map gives {keys.stream.alias}"


def _refuse(scan: TableScan, problem: str) -> None:
    if scan.context.settings.on_duplicate_key == "fail":
        raise TableError(f"{problem}, or set `on_duplicate_key` to `warn`.")
    logger.warning("%s: %s (`on_duplicate_key` is `warn`).", scan.spec.name, problem)


def _numbered(parts: Iterator[Admitted]) -> Iterator[tuple[int, Admitted]]:
    """Give each part of a file with the position of its first row."""
    first_row = 0
    for part in parts:
        yield first_row, part
        first_row += part.batch.num_rows
