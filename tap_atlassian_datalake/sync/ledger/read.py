"""One read of a table that has a ledger. It gives out only the rows that differ from the ledger."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

from typing_extensions import override

from tap_atlassian_datalake.sharing.protocol import SharedFile
from tap_atlassian_datalake.sync.bookmark import Bookmark
from tap_atlassian_datalake.sync.files import FileChoice
from tap_atlassian_datalake.sync.keys import KeyLog, TargetKeys
from tap_atlassian_datalake.sync.ledger import entries, stored_read
from tap_atlassian_datalake.sync.ledger.buffer import ChangeBuffer
from tap_atlassian_datalake.sync.ledger.changes import ChangeFinder
from tap_atlassian_datalake.sync.ledger.entries import EntryEncoder
from tap_atlassian_datalake.sync.ledger.interface import LedgerRead
from tap_atlassian_datalake.sync.ledger.ledger import Ledger
from tap_atlassian_datalake.sync.ledger.seen_files import FileSummary
from tap_atlassian_datalake.sync.ledger.skipping import WholeRead
from tap_atlassian_datalake.sync.plan import Plan
from tap_atlassian_datalake.sync.scan import AliasRows, TableScan


class StoredRead(LedgerRead):
    """Compares one snapshot with each alias's ledger, as that was when the read began."""

    unchanged_rows: int

    def __init__(  # noqa: PLR0913, PLR0917
        self,
        plan: Plan,
        scan: TableScan,
        keys: KeyLog,
        files: FileChoice,
        ledgers: Mapping[str, Ledger],
        encoders: Mapping[str, EntryEncoder],
    ) -> None:
        super().__init__(plan, scan, keys, files, sent_files=set())
        self._ledgers, self._encoders, self.unchanged_rows = ledgers, encoders, 0
        self._finders = {a: ChangeFinder(ledger, encoders[a]) for a, ledger in ledgers.items()}
        self._buffers = {
            a: ChangeBuffer(led, encoders[a].exact_columns) for a, led in ledgers.items()
        }
        self._whole = WholeRead(plan, scan, ledgers, encoders) if plan.start.in_whole_read else None
        # An activation may remove rows that a new ledger knows nothing of. Only state counts those.
        self._estimates = bool(plan.start.activation) and not any(
            ledger.has_entries for ledger in ledgers.values()
        )
        # By alias, of the file whose rows are being added.
        self._summaries = defaultdict[str, FileSummary](FileSummary)

    def note_sent_after(self, sequences: Mapping[str, int]) -> None:
        """Note the keys that this run has sent from an earlier snapshot."""
        for alias, finder in self._finders.items():
            finder.note_sent_after(sequences[alias])

    def compare_keys(self) -> None:
        """For a whole read, choose the files to skip, and find out which keys the share has."""
        if self._whole is None:
            return
        is_up_to_date = not any(ledger.has_keys_in_doubt for ledger in self._ledgers.values())
        files = self.files.skipping(self._whole.choose_skipped(is_up_to_date=is_up_to_date))
        self.files = files.reading_again(self._whole.check(self._finders, self._keys, files))
        self.skips_repeats = self._whole.skips_repeats
        if self._plan.lower_bound and any(f.has_unmet_keys() for f in self._finders.values()):
            # Those keys may be of rows that are older than `start_date`, which have not left.
            every_row = self._scan.without_lower_bound()
            for _, parts in every_row.read_keys(every_row.files):
                for mapped in (keys for part in parts for keys in every_row.keys_in(part.batch)):
                    alias, hashes, live = TargetKeys.of(*mapped)
                    self._finders[alias].note_kept(hashes[live])

    @override
    def close(self) -> None:
        for finder in self._finders.values():
            finder.close()
        if self._whole:
            self._whole.close()

    @override
    def count_live_rows(self) -> int:
        if self._estimates:
            return super().count_live_rows()
        return sum(finder.count_live_rows() for finder in self._finders.values())

    @override
    def count_departures(self) -> int:
        if self._estimates:
            return super().count_departures()
        finders = self._finders.values() if self._whole else ()
        return sum(finder.count_departures() for finder in finders)

    @override
    def count_removals(self) -> int:
        if self._estimates:
            return super().count_removals()
        files = () if self._whole else self.files.to_read
        for _, batches in self._keys.target_keys(self._scan, files):
            for alias, hashes, live in batches:
                self._finders[alias].note_keys(hashes, live)
        return self.count_departures() + sum(f.count_tombstoned() for f in self._finders.values())

    @override
    def add(self, file: SharedFile, rows: AliasRows, *, is_loaded: bool = False) -> int:
        alias, batch = rows
        new = self._encoders[alias].entries(batch)
        if self._whole:
            hashes, live = new["hash"].to_numpy(), entries.is_live(batch)
            self._summaries[alias].add(hashes, entries.fingerprints_of(new), live)
        change, loaded, unchanged = self._finders[alias].changes_in(
            batch, new, self._plan, is_loaded=is_loaded
        )
        if loaded.num_rows:
            self._ledgers[alias].append(loaded, footer=self._ledgers[alias].footer)
        self.unchanged_rows += unchanged
        self._buffers[alias].add(change)
        return int(change.rows.num_rows)

    @override
    def end_file(self, file: SharedFile) -> None:
        if self._whole:
            self._whole.add_downloaded(file, self._summaries)
            self._summaries.clear()

    @property
    @override
    def holds_rows(self) -> bool:
        return any(self._buffers.values())

    @override
    def take(self, *, all_rows: bool) -> Iterator[AliasRows]:
        for alias, buffer in self._buffers.items():
            if buffer and (all_rows or buffer.is_large):
                yield AliasRows(alias, buffer.flush())

    @override
    def deletes(self) -> Iterator[AliasRows]:
        if self._whole is None:
            return
        for _, batches in self._keys.target_keys(self._scan, self.files.delivered):
            for alias, hashes, _ in batches:
                self._finders[alias].note_kept(hashes)
        for alias, finder in self._finders.items():
            for change in finder.deletes(self._scan.context.started_at):
                self._buffers[alias].add(change)
                yield from self.take(all_rows=False)
        yield from self.take(all_rows=True)

    @override
    def finish(self, bookmark: Bookmark, repeats: Collection[str]) -> Bookmark:
        # A merge needs the memory that the lookups hold.
        for finder in self._finders.values():
            finder.close()
        if self._whole is None:
            for ledger in self._ledgers.values():
                ledger.compact(stored_read.with_bookmark(ledger.footer, bookmark))
            return bookmark
        live_rows = sum(self._whole.finish(a, bookmark, self.files, repeats) for a in self._ledgers)
        for ledger in self._ledgers.values():
            ledger.give_up_on_keys_in_doubt()
        return replace(bookmark, history=replace(bookmark.history, live_rows=live_rows))
