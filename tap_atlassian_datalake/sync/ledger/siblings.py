"""What a ledger does about its siblings: the other ledgers of its family in the same folder.

A run with no state, such as `--full-refresh`, starts a new ledger. The tap cannot tell which
state's target that run loaded, so the new ledger and the older ones must allow for each other.
"""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace

import pyarrow as pa

from tap_atlassian_datalake.sync.hashing import Hashes, Mask
from tap_atlassian_datalake.sync.ledger import entries, fingerprints
from tap_atlassian_datalake.sync.ledger.index import Index
from tap_atlassian_datalake.sync.ledger.ledger import DAY, Ledger

IDLE_DAYS = 90
MAX_UNUSED_LEDGERS = 8


class Siblings:
    """The ledgers that share a folder with one ledger."""

    def __init__(self, ledger: Ledger, in_folder: Sequence[Ledger]) -> None:
        self._ledger = ledger
        family = (other for other in in_folder if other.family == ledger.family)
        # Two ledgers that states have both named belong to two pipelines, each with its own target.
        self._related = [
            other
            for other in family
            if other.name != ledger.name and None in {ledger.used_at, other.used_at}
        ]

    def with_new_writes(self) -> list[Ledger]:
        """Give the siblings that may have sent rows to this target since the last import."""
        return [other for other in self._related if other.last_sequence > self._imported(other)]

    def import_all_keys(self) -> None:
        """Mark every sibling's keys in a new ledger, so that its first read deletes those gone."""
        for other in self._related:
            for theirs in other.readable_entries():
                wanted = entries.fingerprints_of(theirs) != fingerprints.DELETED_FOR_SIBLING
                if wanted.any():
                    self._ledger.append(_in_doubt(theirs).filter(wanted), is_own=False)
        self._record_import()

    def import_new_writes(self) -> None:
        """Mark the keys for which a sibling has sent something else than this ledger has."""
        ledger = self._ledger
        if not (others := self.with_new_writes()):
            return
        with closing(Index(ledger.segments)) as index:
            for other in others:
                for theirs in other.entries_after(self._imported(other)):
                    marks = _in_doubt(theirs)
                    ours = index.find(marks["hash"].to_numpy()).fingerprints
                    differs = self._differs(ours, entries.fingerprints_of(theirs), other)
                    if differs.any():
                        is_own = fingerprints.may_be_live(ours)[differs]
                        ledger.append(marks.filter(differs), is_own=is_own)
        self._record_import()

    def _imported(self, other: Ledger) -> int:
        """Give the sequence number up to which a sibling's writes have been imported."""
        return self._ledger.footer.taken_in.get(other.name, 0)

    def _differs(self, ours: Hashes, theirs: Hashes, other: Ledger) -> Mask:
        differs: Mask = fingerprints.may_be_live(ours) | fingerprints.may_be_live(theirs)
        # A run under older state sent even an equal row with a lower activation version.
        if not (self._ledger.used_at is None and other.used_at):
            differs &= ours != theirs
        return differs

    def _record_import(self) -> None:
        imported = {other.name: other.last_sequence for other in self._related}
        self._ledger.compact(replace(self._ledger.footer, taken_in=imported))


def delete_abandoned(ledgers: Sequence[Ledger]) -> None:
    """Delete those of these ledgers that no state is likely to name again.

    Nothing tells the tap that a state is gone for good, so it goes by age. Deleting a ledger that
    is still in use makes its pipeline send every row again.
    """
    unused = [ledger for ledger in ledgers if ledger.used_at is None]
    unused.sort(key=lambda ledger: ledger.last_sequence, reverse=True)
    for ledger in ledgers:
        is_idle = ledger.now - max(ledger.last_sequence, ledger.used_at or 0) > IDLE_DAYS * DAY
        if is_idle or ledger in unused[MAX_UNUSED_LEDGERS:]:
            ledger.delete()


def _in_doubt(theirs: pa.RecordBatch) -> pa.RecordBatch:
    # The keys are hashed again, as a sibling may have been written with another hash function.
    return entries.entry_batch(entries.keys_of(theirs), fingerprints.IN_DOUBT)
