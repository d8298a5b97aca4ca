"""Lets a whole read skip the files that the ledger has seen, and proves that this loses nothing.

1. Files that are not in the ledger's record are downloaded, and their rows compared as usual.
2. Of a file whose deletion vector has grown, the key columns are read.
3. The other files' totals are compared with those of the entries that have not been met. If they
   are equal, these files hold exactly those entries' rows, and no row has left.
4. If not, their key columns are read, and the keys that are still not met have left.

A skipped file is downloaded after all if one of its keys is in doubt, has been sent since the
record was made, or is also in a file that was downloaded. All are downloaded if a deletion vector
has let rows back in, as after a restore.
"""

import logging
import uuid
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from importlib import metadata

from tap_atlassian_datalake.delta.reader import deleted_rows
from tap_atlassian_datalake.sharing.protocol import SharedFile, short_digest
from tap_atlassian_datalake.sync.bookmark import Bookmark
from tap_atlassian_datalake.sync.hashing import Hashes
from tap_atlassian_datalake.sync.ledger import entries, stored_read
from tap_atlassian_datalake.sync.ledger.alias_files import AliasFiles
from tap_atlassian_datalake.sync.ledger.changes import ChangeFinder
from tap_atlassian_datalake.sync.ledger.entries import EntryEncoder
from tap_atlassian_datalake.sync.ledger.ledger import Ledger
from tap_atlassian_datalake.sync.ledger.seen_files import FileSummary
from tap_atlassian_datalake.sync.scan import TableScan
from tap_atlassian_datalake.sync.tracker import SkippedFiles

logger = logging.getLogger(__name__)

Finders = Mapping[str, ChangeFinder]


class _RestoredRowsError(Exception):
    """A deletion vector has let rows back in. Any skipped file may have the same keys."""


class WholeRead:
    """Chooses the files that one whole read skips, checks them, and records the files it saw."""

    def __init__(
        self, scan: TableScan, ledgers: Mapping[str, Ledger], encoders: Mapping[str, EntryEncoder]
    ) -> None:
        self._scan, self._encoders = scan, encoders
        self._aliases = {
            alias: AliasFiles(
                ledger, _basis(scan, encoders[alias]), deletes=scan.plan.start.reads_every_row
            )
            for alias, ledger in ledgers.items()
        }
        # Files that an earlier run delivered have no summary, so the new record will lack them.
        digests = sorted(file.digest for file in scan.files.to_read)
        self._listing = None if scan.files.delivered else short_digest(digests)
        # It is Parquet, but `*.parquet` should match only a ledger's entries.
        self._record_name = f"{uuid.uuid4().hex[-16:]}.files"
        self._skipped: dict[str, SharedFile] = {}
        # Among those: files that have another deletion vector, and files with repeated keys.
        self._with_new_vector: list[SharedFile] = []
        self._with_repeats: set[str] = set()
        self._is_unchanged = self._is_checked = False

    def close(self) -> None:
        """Free the temporary disk."""
        for files in self._aliases.values():
            files.close()

    def choose_skipped(self, *, is_up_to_date: bool) -> Collection[str]:
        """Give the digests of the files that need not be downloaded."""
        scan, aliases = self._scan, self._aliases.values()
        # Records of one name were made by one read, and agree.
        names = {files.header and files.header.name for files in aliases}
        # With no bookmark, the stamps of every file are needed to set one.
        lacks_bookmark = scan.spec.cursor and scan.plan.start.cursor.value is None
        if None in names or len(names) > 1 or lacks_bookmark or scan.plan.resends_every_row:
            return ()
        listed = {file.digest: file for file in scan.files.to_read}
        self._is_unchanged = is_up_to_date and all(map(self._has_same_snapshot, aliases))
        if self._is_unchanged:
            self._skipped = listed
        # Under such a map, two row versions of one row may have different keys in the ledger.
        elif not any(stream.may_merge_rows for stream in scan.spec.maps):
            self._skipped = self._seen_among(listed)
        return self._skipped.keys()

    def add_downloaded(self, file: SharedFile, summaries: Mapping[str, FileSummary]) -> None:
        """Take the summaries, by alias, of a file that has been read in full."""
        deleted = deleted_rows(self._scan.storage, file)
        for alias, files in self._aliases.items():
            files.downloaded.add(file, deleted, summaries[alias])

    def log_live_keys(self, alias: str, hashes: Hashes) -> None:
        """Take the keys of some live rows that are not skipped."""
        if self._skipped and not self._is_checked:
            self._aliases[alias].log_live_keys(hashes)

    def check(self, finders: Finders) -> SkippedFiles:
        """Once every other file's keys have been noted, find the files to download after all."""
        self._is_checked = True
        if self._is_unchanged:
            for finder in finders.values():
                finder.unmet_keys_are_live = True
            headers = [files.header for files in self._aliases.values() if files.header]
            live_rows = sum(header.live_rows for header in headers)
            return SkippedFiles(
                frozenset(), live_rows, any(header.has_repeats for header in headers)
            )
        try:
            failed = self._check_new_vectors(finders)
        except _RestoredRowsError:
            failed, self._skipped = set(self._skipped), {}
            return SkippedFiles(frozenset(failed))
        unread = self._skipped.keys() - {file.digest for file in self._with_new_vector}
        if all(finders[a].unmet_totals() == f.totals(unread) for a, f in self._aliases.items()):
            for finder in finders.values():
                finder.unmet_keys_are_live = True
        else:
            rest = [file for digest, file in self._skipped.items() if digest in unread]
            failed |= {file.digest for file, known in self._read_keys(rest, finders) if not known}
        for files in self._aliases.values():
            failed |= files.with_contradicted_tombstones(self._skipped)
        if failed & self._with_repeats:
            failed |= self._with_repeats
        self._skipped = {digest: f for digest, f in self._skipped.items() if digest not in failed}
        live_rows = sum(files.totals(self._skipped).live_rows for files in self._aliases.values())
        return SkippedFiles(frozenset(failed), live_rows, bool(self._with_repeats - failed))

    def finish(self, alias: str, bookmark: Bookmark, repeats: Collection[str]) -> None:
        """Replace an alias's record, and compact its ledger, for a read that reached this bookmark.

        `repeats` are the downloaded files that have repeated keys.
        """
        files = self._aliases[alias]
        ledger, old = files.ledger, files.ledger.footer.seen_files
        if self._is_unchanged:
            ledger.compact(stored_read.with_bookmark(ledger.footer, bookmark))
            return
        header = files.store(self._record_name, self._listing, self._skipped, repeats)
        footer = stored_read.with_bookmark(ledger.footer, bookmark)
        ledger.compact(replace(footer, seen_files=vars(header), is_as_seen=True))
        if old:
            ledger.folder.remove(ledger.name, [old["name"]])

    def _has_same_snapshot(self, files: AliasFiles) -> bool:
        is_same = self._listing and files.header and files.header.listing == self._listing
        return bool(is_same and files.ledger.footer.is_as_seen)

    def _seen_among(self, listed: dict[str, SharedFile]) -> dict[str, SharedFile]:
        seen = set(listed)
        for files in self._aliases.values():
            files.load()
            same = files.stored_values("digest", with_repeats=False)
            contents = files.stored_values("content_digest", with_repeats=False)
            # Which of a key's rows is the newest depends on all the files that have one.
            repeats = files.stored_values("digest", with_repeats=True)
            self._with_repeats = repeats if repeats <= listed.keys() else set()
            seen &= self._with_repeats | {
                d for d, f in listed.items() if f.content_digest in contents
            }
        self._with_repeats &= seen
        skipped = {digest: file for digest, file in listed.items() if digest in seen}
        unchanged = same | self._with_repeats
        self._with_new_vector = [
            file for digest, file in skipped.items() if digest not in unchanged
        ]
        return skipped

    def _check_new_vectors(self, finders: Finders) -> set[str]:
        """Summarize anew the files whose vector has changed, and give those that must be read."""
        failed = set()
        old_vectors = next(iter(self._aliases.values())).stored_vectors(self._with_new_vector)
        for file, summaries in self._read_keys(self._with_new_vector, finders):
            deleted = deleted_rows(self._scan.storage, file)
            if not old_vectors.get(file.content_digest, deleted) <= deleted:
                raise _RestoredRowsError
            if summaries is None:
                failed.add(file.digest)
            for alias, summary in (summaries or {}).items():
                self._aliases[alias].with_new_vector.add(file, deleted, summary)
        return failed

    def _read_keys(
        self, files: Sequence[SharedFile], finders: Finders
    ) -> Iterator[tuple[SharedFile, dict[str, FileSummary] | None]]:
        """Yield skipped files with the sums of their keys' entries. None if any may be wrong."""
        if not files:
            return
        name = self._scan.spec.name
        logger.info("%s: reading only the keys of %d files seen before.", name, len(files))
        shows_every_change = True
        for alias, known in self._aliases.items():
            sequence = known.header.sequence if known.header else 0
            finders[alias].note_writes_after(sequence)
            shows_every_change &= known.ledger.remembers_deletes_since(sequence + 1)
        for file, keys in self._scan.read_keys(files):
            any_row = shows_every_change and file.digest in self._with_repeats
            summaries, is_right = {alias: FileSummary() for alias in self._aliases}, True
            for alias, rows in keys:
                hashes, live = self._encoders[alias].key_hashes(rows), entries.is_live(rows)
                stored = finders[alias].note_skipped_keys(hashes, live, any_row=any_row)
                if stored is None:
                    is_right = False
                else:
                    summaries[alias].add(hashes, stored, live)
            yield file, summaries if is_right else None


def _basis(scan: TableScan, encoder: EntryEncoder) -> str:
    """Give a digest of everything but a file that decides which entries its rows become."""
    scope = vars(scan.plan.scope) | {"columns": sorted(scan.plan.scope.columns)}
    # A new release may correct how a value is read, and `fail` must see what `warn` let through.
    release = metadata.version("tap-atlassian-datalake")
    on_duplicate_key = scan.context.settings.on_duplicate_key
    return short_digest(scope, encoder.fingerprint_digest, release, on_duplicate_key)
