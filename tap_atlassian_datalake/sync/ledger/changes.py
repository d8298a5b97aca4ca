"""Compares the rows of one read with a ledger, and finds the keys that have left the share.

A read has *met* a key once it has found a row or a tombstone of that key in any file.
"""

from collections.abc import Callable, Iterator
from datetime import datetime
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tap_atlassian_datalake.sync.hashing import Hashes, Mask
from tap_atlassian_datalake.sync.ledger import entries, fingerprints
from tap_atlassian_datalake.sync.ledger.entries import EntryEncoder
from tap_atlassian_datalake.sync.ledger.index import (
    MAY_HAVE_CHANGED,
    SAW_ROW,
    SAW_TOMBSTONE,
    SENT,
    Flags,
    Found,
    Index,
)
from tap_atlassian_datalake.sync.ledger.ledger import Ledger
from tap_atlassian_datalake.sync.ledger.seen_files import Totals
from tap_atlassian_datalake.sync.spec import FILTERED


class Change(NamedTuple):
    """Rows to send, and the entries that must be in the ledger before they are sent."""

    rows: pa.RecordBatch
    entries: pa.RecordBatch


class ChangeFinder:
    """Compares one alias's rows with its ledger as that was when the read began."""

    def __init__(self, ledger: Ledger, encoder: EntryEncoder) -> None:
        self._ledger, self._encoder = ledger, encoder
        self._index = Index(ledger.segments)
        # The sorted hashes of the keys that this read has sent and the index lacks. They are kept
        # only under a filter, where a later row version may have to delete one of them.
        self._new_keys: Hashes = np.zeros(0, np.uint64)
        # Whether files that the read has skipped are known to hold every key that it has not met.
        self.unmet_keys_are_live = False
        self.unchanged_rows = 0
        self.removed_rows = 0

    def close(self) -> None:
        """Free the memory and the temporary disk."""
        self._index.close()

    def changes_in(self, rows: pa.RecordBatch, new: pa.RecordBatch) -> Change:
        """Drop the rows that would leave the target as it is. `new` has an entry for each row."""
        live, hashes = entries.is_live(rows), new["hash"].to_numpy()
        found, values = self._find_and_flag(hashes, live), entries.fingerprints_of(new)
        known = found.fingerprints != fingerprints.ABSENT
        drop = np.where(
            live, found.fingerprints == values, fingerprints.is_deleted(found.fingerprints)
        )
        self.removed_rows += int((~live & fingerprints.counts_as_live(found.fingerprints)).sum())
        # Once one row version of a key has been sent, the index no longer says what the target
        # has, so every other row version of that key is sent too.
        self._index.set_flag(found, ~drop & known, SENT)
        drop &= ~self._index.has_flag(found, SENT)
        self.unchanged_rows += int(drop.sum())
        only_if_known = ~live & self._encoder.deletes_only_known_keys
        if may_filter := FILTERED in rows.schema.names:
            filtered, rows = np.asarray(rows[FILTERED]), rows.drop_columns(FILTERED)
            new = entries.with_fingerprints(new, np.where(filtered, fingerprints.DELETED, values))
            # The target must not learn even the key of a row that a filter has always kept out.
            only_if_known |= filtered
        if may_filter or self._encoder.deletes_only_known_keys:
            drop |= only_if_known & ~known & ~self._is_new_key(hashes, live & ~known)
        return Change(rows.filter(~drop), new.filter(~drop)) if drop.any() else Change(rows, new)

    def note_keys(self, hashes: Hashes, live: Mask) -> None:
        """Record that the share has these rows, without comparing or sending them."""
        self._find_and_flag(hashes, live)

    def note_writes_after(self, sequence: int) -> None:
        """Record which keys have been written since the skipped files were read."""
        for written in self._ledger.entries_after(sequence):
            found = self._index.find(written["hash"].to_numpy())
            self._index.set_flag(found, found.numbers >= 0, MAY_HAVE_CHANGED)

    def note_skipped_keys(self, hashes: Hashes, live: Mask, *, any_row: bool) -> Hashes | None:
        """Record that a skipped file has these rows, and give their fingerprints in the ledger.

        None if the target may have anything else under one of the keys. With `any_row`, an entry
        may be that of another row of its key, as long as it has not changed.
        """
        found = self._index.find(hashes)
        self._index.set_flag(found, live, SAW_ROW)
        self._index.set_flag(found, ~live, SAW_TOMBSTONE)
        values = found.fingerprints
        is_unchanged = ~self._index.has_flag(found, MAY_HAVE_CHANGED)
        is_right = np.where(
            live, fingerprints.is_row(values) & is_unchanged, ~fingerprints.may_be_live(values)
        )
        if any_row:
            is_right |= is_unchanged & ~fingerprints.has_unknown_content(values)
        return values if is_right.all() else None

    def unmet_totals(self) -> Totals:
        """Add up the entries that may be live, and whose keys the read has not met."""
        return unmet_totals(self._index)

    def deletes(self, deleted_at: datetime) -> Iterator[Change]:
        """Yield tombstones for the keys that the target may have and the share lacks."""
        if self.unmet_keys_are_live:
            return
        for selection in self._index.select(_is_unmet, fingerprints.may_be_live):
            gone = self._index.entries(selection)
            was_sent_here = gone["sequence"].to_numpy() > 0
            values = np.where(was_sent_here, fingerprints.DELETED, fingerprints.DELETED_FOR_SIBLING)
            self.removed_rows += int(
                fingerprints.counts_as_live(entries.fingerprints_of(gone)).sum()
            )
            new = entries.entry_batch(entries.keys_of(gone), values)
            yield Change(self._encoder.tombstones(gone, deleted_at), new)

    def count_live_rows(self) -> int:
        """Count the live rows that the target had before the read."""
        return self._count(lambda flags: np.ones(len(flags), bool))

    def count_removals(self, *, read_every_row: bool) -> int:
        """Count the live rows that a read of the keys noted so far would delete."""
        if read_every_row and not self.unmet_keys_are_live:
            return self._count(lambda flags: flags & SAW_ROW == 0)
        return self._count(lambda flags: flags & (SAW_ROW | SAW_TOMBSTONE) == SAW_TOMBSTONE)

    def has_changed(self, rows: pa.RecordBatch) -> Mask:
        """Tell which rows differ from what was sent. For a key in doubt, that is not known."""
        new = self._encoder.entries(rows)
        stored = self._index.find(new["hash"].to_numpy()).fingerprints
        differs: Mask = stored != entries.fingerprints_of(new)
        differs &= ~fingerprints.has_unknown_content(stored)
        return differs & (entries.is_live(rows) | fingerprints.is_row(stored))

    def look_up(self, keys: pa.RecordBatch) -> Hashes:
        """Give the stored fingerprint of each key."""
        return self._index.find(self._encoder.key_hashes(keys)).fingerprints

    def _count(self, by_flags: Callable[[Flags], Mask]) -> int:
        selections = self._index.select(by_flags, fingerprints.counts_as_live)
        return sum(int(selection.rows.sum()) for selection in selections)

    def _find_and_flag(self, hashes: Hashes, live: Mask) -> Found:
        found = self._index.find(hashes)
        self._index.set_flag(found, live, SAW_ROW | MAY_HAVE_CHANGED)
        self._index.set_flag(found, ~live, SAW_TOMBSTONE | MAY_HAVE_CHANGED)
        return found

    def _is_new_key(self, hashes: Hashes, adds: Mask) -> Mask:
        """Add some of the hashes to the new keys, and tell which of them all are among those."""
        # A stable sort merges two sorted runs in linear time.
        self._new_keys = np.sort(np.append(self._new_keys, np.sort(hashes[adds])), kind="stable")
        return self._new_keys.searchsorted(hashes) < self._new_keys.searchsorted(hashes, "right")


def unmet_totals(index: Index) -> Totals:
    """Add up an index's entries that may be live, leaving out the keys that a read has met."""
    totals = Totals()
    for unmet in index.select(_is_unmet, fingerprints.may_be_live):
        totals = totals.plus(Totals.of(unmet.hashes[unmet.rows], unmet.fingerprints[unmet.rows]))
    return totals


def _is_unmet(flags: Flags) -> Mask:
    unmet: Mask = flags & (SAW_ROW | SAW_TOMBSTONE) == 0
    return unmet
