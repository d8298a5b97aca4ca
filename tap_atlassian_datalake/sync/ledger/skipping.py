"""Lets a whole read skip the files that the ledger has seen, and proves that this loses nothing.

1. Of the files that are not in the ledger's record, the key columns are read before the rows.
2. Of a file whose deletion vector has grown, the key columns are read.
3. The other files' totals are compared with those of the entries that have not been met. If they
   are equal, these files hold exactly those entries' rows, and no row has left.
4. If not, their key columns are read, and the keys that are still not met have left.

A skipped file is downloaded after all if one of its keys is in doubt, has been sent since the
record was made, or is also in a file that was downloaded. All are downloaded if a deletion vector
has let rows back in, as after a restore.

A file that an unfinished read has delivered is not downloaded again either. Its summary is made
from its key columns and the ledger's fingerprints.
"""

import logging
import uuid
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from importlib import metadata

from tap_atlassian_datalake.delta.reader import deleted_rows
from tap_atlassian_datalake.settings import Settings
from tap_atlassian_datalake.sharing.protocol import SharedFile, short_digest
from tap_atlassian_datalake.sync.bookmark import Bookmark
from tap_atlassian_datalake.sync.files import FileChoice
from tap_atlassian_datalake.sync.keys import KeyLog
from tap_atlassian_datalake.sync.ledger import stored_read
from tap_atlassian_datalake.sync.ledger.alias_files import AliasFiles
from tap_atlassian_datalake.sync.ledger.changes import ChangeFinder
from tap_atlassian_datalake.sync.ledger.entries import EntryEncoder
from tap_atlassian_datalake.sync.ledger.ledger import Ledger
from tap_atlassian_datalake.sync.ledger.seen_files import FileSummary, Totals, content_of
from tap_atlassian_datalake.sync.ledger.segments import LEDGER_FORMAT
from tap_atlassian_datalake.sync.plan import Mode, Plan
from tap_atlassian_datalake.sync.scan import TableScan

logger = logging.getLogger(__name__)

Finders = Mapping[str, ChangeFinder]


class _RestoredRowsError(Exception):
    """A deletion vector has let rows back in. Any skipped file may have the same keys."""


class WholeRead:
    """Chooses the files that one whole read skips, checks them, and records the files it saw."""

    def __init__(
        self,
        plan: Plan,
        scan: TableScan,
        ledgers: Mapping[str, Ledger],
        encoders: Mapping[str, EntryEncoder],
    ) -> None:
        self._plan, self._scan = plan, scan
        self._aliases = {
            alias: AliasFiles(
                ledger,
                basis(plan, encoders[alias], scan.context.settings),
                has_lower_bound=bool(plan.lower_bound),
            )
            for alias, ledger in ledgers.items()
        }
        self._listing = short_digest(
            sorted((file.digest, content_of(file)) for file in scan.listed)
        )
        # It is Parquet, but `*.parquet` should match only a ledger's entries.
        self._record_name = f"{uuid.uuid4().hex[-16:]}.files"
        # Among the skipped files: those with another deletion vector, and those with repeated keys.
        self._with_new_vector: set[str] = set()
        self._with_repeats: set[str] = set()
        self._is_unchanged = self.skips_repeats = False

    def close(self) -> None:
        """Free the temporary disk."""
        for files in self._aliases.values():
            files.close()

    def choose_skipped(self, *, is_up_to_date: bool) -> Collection[str]:
        """Give the digests of the files that need not be downloaded, unless `check` says so."""
        plan, spec, aliases = self._plan, self._scan.spec, self._aliases.values()
        # Records of one name were made by one read, and agree.
        names = {files.header and files.header.name for files in aliases}
        # The stamps of every file are needed to set a bookmark that has been dropped.
        needs_bookmark = plan.mode is Mode.WHOLE and spec.cursor and not plan.start.cursor.value
        sends_every_row = plan.resends_every_row or not plan.sends_only_changes
        if (
            None in names
            or len(names) > 1
            or needs_bookmark
            or sends_every_row
            or spec.maps_may_vary
        ):
            return ()
        self._is_unchanged = is_up_to_date and all(map(self._has_same_snapshot, aliases))
        if self._is_unchanged:
            return {file.digest for file in self._scan.files}
        # Under such a map, two row versions of one row may have different keys in the ledger.
        return () if any(stream.may_merge_rows for stream in spec.maps) else self._seen_files()

    def check(self, finders: Finders, keys: KeyLog, files: FileChoice) -> set[str]:
        """Meet the keys that the share has, and give the files to download after all."""
        aliases = self._aliases.values()
        if self._is_unchanged:
            for finder in finders.values():
                finder.unmet_keys_are_live = True
            self.skips_repeats = any(known.header and known.header.has_repeats for known in aliases)
            return set()
        if not (files.seen or files.delivered or any(k.ledger.has_entries for k in aliases)):
            return set()
        failed = self._meet_unseen(finders, keys, files)
        if not files.seen:
            return failed
        try:
            failed |= self._check_seen(finders, keys, files.seen)
        except _RestoredRowsError:
            return failed | {file.digest for file in files.seen}
        if failed & self._with_repeats:
            failed |= self._with_repeats
        self.skips_repeats = bool(self._with_repeats - failed)
        return failed

    def add_downloaded(self, file: SharedFile, summaries: Mapping[str, FileSummary]) -> None:
        """Take the summaries, by alias, of a file that has been read in full."""
        deleted = deleted_rows(self._scan.storage, file)
        for alias, files in self._aliases.items():
            files.downloaded.add(file, deleted, summaries[alias])

    def finish(
        self, alias: str, bookmark: Bookmark, files: FileChoice, repeats: Collection[str]
    ) -> int:
        """Replace an alias's record, compact its ledger, and count its live rows.

        The read has reached `bookmark`, and `repeats` are the downloaded files with repeated keys.
        """
        known = self._aliases[alias]
        ledger, old = known.ledger, known.ledger.footer.seen_files
        if self._is_unchanged and known.header:
            ledger.compact(stored_read.with_bookmark(ledger.footer, bookmark))
            return known.header.live_rows
        header = known.store(self._record_name, self._listing, files, repeats)
        footer = stored_read.with_bookmark(ledger.footer, bookmark)
        ledger.compact(replace(footer, seen_files=vars(header), is_as_seen=True))
        if old:
            ledger.folder.remove(ledger.name, [old["name"]])
        return header.live_rows

    def _has_same_snapshot(self, files: AliasFiles) -> bool:
        is_same = files.header and files.header.listing == self._listing
        return bool(is_same and files.ledger.footer.is_as_seen)

    def _seen_files(self) -> set[str]:
        contents = {file.digest: content_of(file) for file in self._scan.files}
        seen = set(contents)
        for files in self._aliases.values():
            files.load()
            plain = files.stored_values("content_digest", with_repeats=False)
            same = files.stored_values("digest", with_repeats=False)
            # Which of a key's rows is the newest depends on all the files that have one.
            repeats = files.stored_values("digest", with_repeats=True)
            repeated = files.stored_values("content_digest", with_repeats=True)
            is_whole = all(contents.get(digest) in repeated for digest in repeats)
            self._with_repeats = repeats if is_whole else set()
            seen &= self._with_repeats | {d for d, content in contents.items() if content in plain}
        self._with_repeats &= seen
        self._with_new_vector = seen - same - self._with_repeats
        return seen

    def _meet_unseen(self, finders: Finders, keys: KeyLog, files: FileChoice) -> set[str]:
        """Meet the keys of the unseen files, and give the delivered ones that must be read."""
        delivered, failed = {file.digest for file in files.delivered}, set()
        for file, batches in keys.target_keys(self._scan, (*files.to_read, *files.delivered)):
            summaries, is_right = defaultdict[str, FileSummary](FileSummary), True
            for alias, hashes, live in batches:
                if (stored := finders[alias].note_keys(hashes, live)) is None:
                    is_right = False
                elif file.digest in delivered:
                    summaries[alias].add(hashes, stored, live)
                if files.seen:
                    self._aliases[alias].log_live_keys(hashes[live])
            if file.digest in delivered and not is_right:
                failed.add(file.digest)
            elif file.digest in delivered:
                deleted = deleted_rows(self._scan.storage, file)
                for alias, known in self._aliases.items():
                    known.delivered.add(file, deleted, summaries[alias])
        return failed

    def _check_seen(self, finders: Finders, keys: KeyLog, seen: Sequence[SharedFile]) -> set[str]:
        """Give the seen files whose rows the ledger may not have as they are."""
        unread = {file.digest: file for file in seen if file.digest not in self._with_new_vector}
        with_new_vector = [file for file in seen if file.digest not in unread]
        failed = self._check_new_vectors(finders, keys, with_new_vector)
        if all(_unmet_totals(finders[a], f) == f.totals(unread) for a, f in self._aliases.items()):
            for finder in finders.values():
                finder.unmet_keys_are_live = True
        else:
            summaries = self._read_keys([*unread.values()], finders, keys)
            failed |= {file.digest for file, known in summaries if not known}
        for files in self._aliases.values():
            failed |= files.with_contradicted_tombstones({file.digest for file in seen})
        return failed

    def _check_new_vectors(
        self, finders: Finders, keys: KeyLog, files: Sequence[SharedFile]
    ) -> set[str]:
        """Summarize anew the files whose vector has changed, and give those that must be read."""
        failed = set()
        old_vectors = next(iter(self._aliases.values())).stored_vectors(files)
        for file, summaries in self._read_keys(files, finders, keys):
            deleted = deleted_rows(self._scan.storage, file)
            if not old_vectors.get(content_of(file), deleted) <= deleted:
                raise _RestoredRowsError
            if summaries is None:
                failed.add(file.digest)
            for alias, summary in (summaries or {}).items():
                self._aliases[alias].with_new_vector.add(file, deleted, summary)
        return failed

    def _read_keys(
        self, files: Sequence[SharedFile], finders: Finders, keys: KeyLog
    ) -> Iterator[tuple[SharedFile, dict[str, FileSummary] | None]]:
        """Yield skipped files with the sums of their keys' entries. None if any may be wrong."""
        if not files:
            return
        name = self._scan.spec.name
        logger.info("%s: reading only the keys of %d files seen before.", name, len(files))
        shows_every_change = True
        for alias, known in self._aliases.items():
            sequence = known.header.sequence if known.header else 0
            if not known.ledger.footer.is_as_seen:
                finders[alias].note_writes_after(sequence)
            shows_every_change &= known.ledger.remembers_deletes_since(sequence + 1)
        for file, batches in keys.target_keys(self._scan, files):
            any_row = shows_every_change and file.digest in self._with_repeats
            summaries, is_right = {alias: FileSummary() for alias in self._aliases}, True
            for alias, hashes, live in batches:
                stored = finders[alias].note_skipped_keys(hashes, live, any_row=any_row)
                if stored is None:
                    is_right = False
                else:
                    summaries[alias].add(hashes, stored, live)
            yield file, summaries if is_right else None


def basis(plan: Plan, encoder: EntryEncoder, settings: Settings) -> str:
    """Give a digest of everything but a file that decides which entries its rows become."""
    scope = vars(plan.scope) | {"columns": sorted(plan.scope.columns)}
    # A new release may correct how a value is read, and `fail` must see what `warn` let through.
    release = metadata.version("tap-atlassian-datalake"), LEDGER_FORMAT
    return short_digest(scope, encoder.fingerprint_digest, release, settings.on_duplicate_key)


def _unmet_totals(finder: ChangeFinder, files: AliasFiles) -> Totals:
    """Add up the entries that have not been met, without reading them if the record has the sum."""
    if (totals := files.ledger_totals()) is None:
        return finder.unmet_totals()
    return totals.plus(finder.met_totals, sign=-1)
