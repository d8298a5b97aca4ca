"""What a ledger does about its siblings: the other ledgers of its family in the same folder.

A run with no state, such as `--full-refresh`, starts a new ledger. The tap cannot tell which
state's target that run loaded, so the new ledger and the older ones must allow for each other.
A sibling of another scope belongs to a job that sends other rows, so no key is taken from it.
A sibling of another number of workers is this job's own, from before or after that number changed.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import closing
from dataclasses import replace

import numpy as np
import pyarrow as pa

from tap_atlassian_datalake.settings import Worker
from tap_atlassian_datalake.sync.hashing import Hashes, Mask
from tap_atlassian_datalake.sync.ledger import entries, fingerprints
from tap_atlassian_datalake.sync.ledger.index import Index
from tap_atlassian_datalake.sync.ledger.ledger import DAY, Ledger
from tap_atlassian_datalake.sync.workers import owns

IDLE_DAYS = 90
# Over a month, so that a second pipeline which runs monthly keeps its ledger.
REPLACED_IDLE_DAYS = 35
MAX_UNUSED_LEDGERS = 8


class Siblings:
    """The ledgers that share a folder and a family with one ledger."""

    def __init__(
        self, ledger: Ledger, in_folder: Sequence[Ledger], own_scopes: Collection[str | None]
    ) -> None:
        """`own_scopes` are the scopes that count as this job's."""
        self._ledger, self._own_scopes = ledger, own_scopes
        family = (other for other in in_folder if other.family == ledger.family)
        others = (other for other in family if other.name != ledger.name)
        self._all = sorted(others, key=lambda other: other.last_sequence)
        # Two ledgers that states have both named belong to two pipelines, each with its own target.
        self._related = [
            other
            for other in self._all
            if None in {ledger.used_at, other.used_at} or self._has_other_worker_count(other)
        ]

    def with_new_writes(self) -> list[Ledger]:
        """Give the siblings that may have sent rows to this target since the last import."""
        return [other for other in self._related if other.last_sequence > self._imported(other)]

    def has_worker_count_changed(self) -> bool:
        """Tell whether another number of workers has sent rows since this ledger last did.

        Their ledgers forget old deletes, so they cannot say which of this one's entries are stale.
        """
        return any(map(self._has_other_worker_count, self.with_new_writes()))

    def has_failed_reload(self, start_date: str | None) -> bool:
        """Tell whether a run with no state began to send every row, and its state is not known.

        The user may have dropped the table first, and a target may have activated before it loaded.
        """
        for other in self.with_new_writes():
            if other.used_at is None and (read := other.readable_footer.first_read):
                reaches_as_far = (read["start_date"] or "") <= (start_date or "")
                if reaches_as_far and (read["activates"] or self._has_own_scope(other)):
                    return True
        return False

    def import_all_keys(self) -> None:
        """Mark the siblings' keys in a new ledger, so that its first read deletes those gone."""
        others = [other for other in self._related if self._has_own_scope(other)]
        with_entries = [other for other in others if any(other.readable_footer.counts)]
        newest = {other.worker: other for other in of_newest_worker_count(with_entries)}.values()
        for other in others:
            for theirs in other.readable_entries():
                values = entries.fingerprints_of(theirs)
                # The newest siblings say best which keys are live, for `max_removal_percent`.
                is_live = fingerprints.counts_as_live(values) & (other in newest)
                marks = np.where(is_live, fingerprints.IN_DOUBT, fingerprints.PROBABLY_DELETED)
                # Another worker's key would be taken for one that has left the share.
                wanted = owns(self._ledger.worker, entries.keys_of(theirs))
                if (wanted := wanted & (values != fingerprints.DELETED_FOR_SIBLING)).any():
                    self._ledger.append(
                        _rehashed(theirs, marks).filter(wanted), was_sent_here=False
                    )

    def import_new_writes(self) -> None:
        """Mark the keys for which a sibling has sent something else than this ledger has."""
        if not (others := self.with_new_writes()):
            return
        with closing(Index(self._ledger.segments)) as index:
            for other in others:
                for theirs in other.entries_after(self._imported(other)):
                    marks = _rehashed(theirs, fingerprints.IN_DOUBT)
                    ours = index.find(marks["hash"].to_numpy()).fingerprints
                    differs = self._differs(ours, entries.fingerprints_of(theirs), other)
                    if differs.any():
                        was_sent_here = fingerprints.may_be_live(ours)[differs]
                        self._ledger.append(marks.filter(differs), was_sent_here=was_sent_here)
        self.record_import()

    def record_import(self) -> None:
        """Record that the siblings' writes so far have been dealt with."""
        imported = {other.name: other.last_sequence for other in self._related}
        self._ledger.compact(replace(self._ledger.footer, taken_in=imported))

    def replaced(self) -> list[Ledger]:
        """Give the siblings of this scope that have been idle since this ledger was created."""
        ledger = self._ledger
        idle_since = min(ledger.footer.created_at, ledger.now - REPLACED_IDLE_DAYS * DAY)
        idle = (other for other in self._all if other.last_used_at <= idle_since)
        # Another worker may not yet have taken its keys from a ledger that it did not write.
        return [o for o in idle if self._has_own_scope(o) and o.worker == ledger.worker]

    def _has_other_worker_count(self, other: Ledger) -> bool:
        return other.worker.of != self._ledger.worker.of and self._has_own_scope(other)

    def _has_own_scope(self, other: Ledger) -> bool:
        return other.readable_footer.scope in self._own_scopes

    def _imported(self, other: Ledger) -> int:
        """Give the sequence number up to which a sibling's writes have been imported."""
        return self._ledger.footer.taken_in.get(other.name, 0)

    def _differs(self, ours: Hashes, theirs: Hashes, other: Ledger) -> Mask:
        differs = fingerprints.may_be_live(ours)
        if self._has_own_scope(other):
            differs |= fingerprints.may_be_live(theirs)
        # A run under older state sent even an equal row with a lower activation version.
        if not (self._ledger.used_at is None and other.used_at):
            differs &= ours != theirs
        return differs


def abandoned(ledgers: Sequence[Ledger]) -> list[Ledger]:
    """Give those of these ledgers that no state is likely to name again.

    Nothing tells the tap that a state is gone for good, so it goes by age. Deleting a ledger that
    is still in use leaves its pipeline with a lost ledger.
    """
    unused = defaultdict[Worker, list[Ledger]](list)
    for ledger in sorted(ledgers, key=lambda ledger: ledger.last_sequence, reverse=True):
        unused[ledger.worker] += [ledger] if ledger.used_at is None else []
    idle = [ledger for ledger in ledgers if ledger.now - ledger.last_used_at > IDLE_DAYS * DAY]
    return [*idle, *(old for same in unused.values() for old in same[MAX_UNUSED_LEDGERS:])]


def of_newest_worker_count(ledgers: Sequence[Ledger]) -> list[Ledger]:
    """Give, oldest first, the ledgers for the number of workers that wrote last."""
    by_age = sorted(ledgers, key=lambda ledger: ledger.last_sequence)
    return [ledger for ledger in by_age if ledger.worker.of == by_age[-1].worker.of]


def _rehashed(theirs: pa.RecordBatch, marks: Hashes | np.uint64) -> pa.RecordBatch:
    # A sibling may have been written with another hash function.
    return entries.entry_batch(entries.keys_of(theirs), marks)
