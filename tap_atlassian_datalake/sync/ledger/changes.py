"""Compares the rows of one read with a ledger, and finds the keys that have left the share.

A read has *met* a key once the key columns of some file have shown a row or a tombstone of it.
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
    KEPT,
    MAY_HAVE_CHANGED,
    SAW_ROW,
    SAW_TOMBSTONE,
    SENT,
    Flags,
    Found,
    Index,
)
from tap_atlassian_datalake.sync.ledger.interface import SecondChangeError
from tap_atlassian_datalake.sync.ledger.ledger import Ledger
from tap_atlassian_datalake.sync.ledger.seen_files import Totals
from tap_atlassian_datalake.sync.plan import Plan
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
        # Whether files that the read has skipped are known to hold every key that it has not met.
        self.unmet_keys_are_live = False
        # Of the entries that may be live, and whose keys the read has met.
        self.met_totals = Totals()

    def close(self) -> None:
        """Free the memory and the temporary disk."""
        self._index.close()

    def changes_in(
        self, rows: pa.RecordBatch, new: pa.RecordBatch, plan: Plan, *, is_loaded: bool
    ) -> tuple[Change, pa.RecordBatch, int]:
        """Drop the rows that would leave the target as it is. `new` has an entry for each row.

        Returns:
            The change to send, the entries of the rows that the target is taken to have already
            because `is_loaded`, and the number of rows that have not changed.
        """
        live, values = entries.is_live(rows), entries.fingerprints_of(new)
        found = self._index.find(new["hash"].to_numpy())
        known = found.fingerprints != fingerprints.ABSENT
        self._index.set_flag(found, known, KEPT)
        was_sent = self._index.has_flag(found, SENT)
        is_same = np.where(
            live, found.fingerprints == values, fingerprints.is_deleted(found.fingerprints)
        )
        if (was_sent & ~is_same).any():
            raise SecondChangeError
        unchanged = is_same if plan.sends_only_changes else was_sent
        # Until the ledger has the older rows, a key that it lacks may well be in the target.
        only_if_known = ~live & (
            self._encoder.deletes_only_known_keys and not plan.assumes_loaded_before
        )
        drop = unchanged | (only_if_known & ~known)
        if FILTERED in rows.schema.names:
            filtered, rows = np.asarray(rows[FILTERED]), rows.drop_columns(FILTERED)
            new = entries.with_fingerprints(new, np.where(filtered, fingerprints.DELETED, values))
            # The target must not learn even the key of a row that a filter has always kept out.
            drop |= filtered & (is_same | ~known)
        loaded = new[:0]
        if is_loaded:
            loaded, drop = new.filter(~drop & ~known), drop | ~known
        change = Change(rows.filter(~drop), new.filter(~drop)) if drop.any() else Change(rows, new)
        return change, loaded, int(unchanged.sum())

    def note_keys(self, hashes: Hashes, live: Mask) -> Hashes | None:
        """Record that a file which is not skipped has these rows, and give their fingerprints.

        None if the ledger does not have each as a live row or a delete, as the file does.
        """
        found = self._meet(hashes, live)
        self._index.set_flag(found, found.numbers >= 0, MAY_HAVE_CHANGED)
        values = found.fingerprints
        is_right = np.where(live, fingerprints.is_row(values), ~fingerprints.may_be_live(values))
        return values if is_right.all() else None

    def note_kept(self, hashes: Hashes) -> None:
        """Record that the share has rows of these keys, which the read does not look at."""
        found = self._index.find(hashes)
        self._index.set_flag(found, found.numbers >= 0, KEPT)

    def note_writes_after(self, sequence: int) -> None:
        """Record which keys have been written since the skipped files were read."""
        self._flag_writes_after(sequence, MAY_HAVE_CHANGED)

    def note_sent_after(self, sequence: int) -> None:
        """Record which keys this run has already sent."""
        self._flag_writes_after(sequence, SENT)

    def note_skipped_keys(self, hashes: Hashes, live: Mask, *, any_row: bool) -> Hashes | None:
        """Record that a skipped file has these rows, and give their fingerprints in the ledger.

        None if the target may have anything else under one of the keys. With `any_row`, an entry
        may be that of another row of its key, as long as it has not changed.
        """
        found = self._meet(hashes, live)
        self._index.set_flag(found, found.numbers >= 0, KEPT)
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
        for selection in self._index.select(_lacks(KEPT), fingerprints.may_be_live):
            gone = self._index.entries(selection)
            if self._index.has_flag(self._index.find(gone["hash"].to_numpy()), SENT).any():
                raise SecondChangeError
            was_sent_here = gone["sequence"].to_numpy() > 0
            values = np.where(was_sent_here, fingerprints.DELETED, fingerprints.DELETED_FOR_SIBLING)
            new = entries.entry_batch(entries.keys_of(gone), values)
            yield Change(self._encoder.tombstones(gone, deleted_at), new)

    def count_live_rows(self) -> int:
        """Count the live rows that the target had before the read."""
        return self._count(lambda flags: np.ones(len(flags), bool))

    def has_unmet_keys(self) -> bool:
        """Tell whether the target may have a key that no file is yet known to have."""
        unmet = self._index.select(_lacks(SAW_ROW | SAW_TOMBSTONE), fingerprints.may_be_live)
        return not self.unmet_keys_are_live and next(unmet, None) is not None

    def count_departures(self) -> int:
        """Count the live rows of which the share has neither a row nor a tombstone."""
        return (
            0 if self.unmet_keys_are_live else self._count(_lacks(SAW_ROW | SAW_TOMBSTONE | KEPT))
        )

    def count_tombstoned(self) -> int:
        """Count the live rows of which the share has only a tombstone."""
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

    def _meet(self, hashes: Hashes, live: Mask) -> Found:
        found = self._index.find(hashes)
        is_first = np.zeros(len(hashes), bool)
        is_first[np.unique(found.numbers, return_index=True)[1]] = True
        is_first &= ~self._index.has_flag(found, SAW_ROW | SAW_TOMBSTONE)
        is_first &= fingerprints.may_be_live(found.fingerprints)
        met = Totals.of(hashes[is_first], found.fingerprints[is_first])
        self.met_totals = self.met_totals.plus(met)
        self._index.set_flag(found, live, SAW_ROW)
        self._index.set_flag(found, ~live, SAW_TOMBSTONE)
        return found

    def _flag_writes_after(self, sequence: int, flag: np.uint8) -> None:
        for written in self._ledger.entries_after(sequence):
            found = self._index.find(written["hash"].to_numpy())
            self._index.set_flag(found, found.numbers >= 0, flag)


def unmet_totals(index: Index) -> Totals:
    """Add up an index's entries that may be live, leaving out the keys that a read has met."""
    totals = Totals()
    for unmet in index.select(_lacks(SAW_ROW | SAW_TOMBSTONE), fingerprints.may_be_live):
        totals = totals.plus(Totals.of(unmet.hashes[unmet.rows], unmet.fingerprints[unmet.rows]))
    return totals


def _lacks(bits: np.uint8) -> Callable[[Flags], Mask]:
    return lambda flags: flags & bits == 0
