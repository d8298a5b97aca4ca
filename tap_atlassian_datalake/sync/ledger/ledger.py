"""One ledger: a chain of segments that can be appended to, marked for resending and compacted."""

import io
import logging
import re
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tap_atlassian_datalake import atlassian
from tap_atlassian_datalake.settings import Worker
from tap_atlassian_datalake.sync.hashing import Mask
from tap_atlassian_datalake.sync.ledger import entries, fingerprints
from tap_atlassian_datalake.sync.ledger.folder import Folder
from tap_atlassian_datalake.sync.ledger.interface import DamagedLedgerError
from tap_atlassian_datalake.sync.ledger.merge import merged
from tap_atlassian_datalake.sync.ledger.segments import (
    Footer,
    Segment,
    require_usable_chain,
    segments_in,
)
from tap_atlassian_datalake.sync.workers import owns

logger = logging.getLogger(__name__)

# Times are milliseconds since 1970, as sequence numbers are.
DAY = timedelta(days=1) // timedelta(milliseconds=1)
# Recent entries are merged only with each other until they pass this, or an eighth of the rest.
_MAX_RECENT_ENTRIES = 250_000
_USE_MARKER = re.compile(r"used-(\d{1,18})", re.ASCII)
_LEDGER_NAME = re.compile(r"[0-9a-f]{22}-[0-9a-f]{16}(?:-([0-9]{1,4})of([1-9][0-9]{0,3}))?")

Edit = Callable[[pa.RecordBatch], pa.RecordBatch]


class Ledger:
    """What one state has sent to the target under one alias.

    Each write gets a sequence number. State names the number up to which the target is known to
    have loaded the rows: those writes are *committed*.
    """

    def __init__(self, folder: Folder, name: str, files: Sequence[str], now: int) -> None:
        self.name, self.now = name, now
        self.worker = _worker_of(name) or Worker()
        self.folder, self._files = folder, files
        self.segments = segments_in(folder, name, files)
        # When a run last began with a state that names this ledger. None if no run has, which
        # means that the state of the run that created the ledger may never have been saved.
        markers = filter(None, map(_USE_MARKER.fullmatch, files))
        self.used_at = max((int(marker[1]) for marker in markers), default=None)
        self._committed = 0

    @classmethod
    def all_in(cls, folder: Folder, worker: Worker, now: int) -> list["Ledger"]:
        """List the ledgers in a folder that may have some of a worker's keys.

        Those of its fellow workers have none, and may be changing. Other files are ignored too.
        """

        def is_wanted(name: str) -> bool:
            other = _worker_of(name)
            return other is not None and (other == worker or other.of != worker.of)

        found = folder.list_files(is_wanted).items()
        return [cls(folder, name, files, now) for name, files in found]

    @classmethod
    def create(
        cls, folder: Folder, family: str, worker: Worker, footer: Footer, now: int
    ) -> "Ledger":
        """Store a new, empty ledger."""
        suffix = "" if worker.is_alone else f"-{worker.number}of{worker.of}"
        ledger = cls(folder, f"{family}-{uuid.uuid4().hex[-16:]}{suffix}", (), now)
        ledger._merge(replace(footer, created_at=now))
        return ledger

    @property
    def family(self) -> str:
        """A digest of the alias and of the kind of its key."""
        return self.name.partition("-")[0]

    @property
    def last_sequence(self) -> int:
        """The sequence number of the newest write."""
        return self.segments[-1].last if self.segments else 0

    @property
    def footer(self) -> Footer:
        """The newest segment's footer, which also has what is known of the ledger as a whole."""
        return self.segments[-1].footer

    @property
    def readable_footer(self) -> Footer:
        """The newest footer that can be read, or an empty one. A sibling may be damaged."""
        for segment in reversed(self.segments):
            with suppress(DamagedLedgerError):
                return segment.footer
        return Footer()

    @property
    def last_used_at(self) -> int:
        """When a run last wrote to the ledger or began with it, to within a day."""
        return max(self.last_sequence, self.used_at or 0)

    def remembers_deletes_since(self, moment: int) -> bool:
        """Tell whether no delete has been forgotten since this sequence number."""
        return self.footer.forgot_at < moment

    @property
    def has_entries(self) -> bool:
        """Whether it knows any key."""
        return any(any(segment.footer.counts) for segment in self.segments)

    @property
    def has_keys_in_doubt(self) -> bool:
        """Whether some keys are marked, so that the next run must send or delete them."""
        return any(segment.footer.in_doubt for segment in self.segments)

    @property
    def has_uncommitted_writes(self) -> bool:
        """Whether rows may have been sent after the state was saved."""
        return self._committed < self.last_sequence

    @property
    def is_usable(self) -> bool:
        """Whether every file is there, and has a footer that this tap can use."""
        try:
            require_usable_chain(self.segments, self.last_sequence)
        except DamagedLedgerError:
            return False
        return True

    def set_committed_sequence(self, sequence: int) -> None:
        """Take the sequence number that state names. Raise if the ledger cannot serve it."""
        require_usable_chain(self.segments, sequence)
        self._committed = sequence

    def recover(self) -> None:
        """Undo what an interrupted run left: remove stray files, and mark uncommitted keys."""
        current = {segment.name for segment in self.segments}
        current |= {f"used-{self.used_at}", (self.footer.seen_files or {}).get("name", "")}
        if stray := set(self._files) - current:
            self.folder.remove(self.name, stray)
        if self.has_uncommitted_writes:
            self._merge(self.footer, self._mark_uncommitted, edits_after=self._committed)
        self.compact()

    def record_use(self) -> None:
        """Record that a run has begun with a state that names this ledger."""
        self.folder.write(f"{self.name}/used-{self.now}", io.BytesIO())
        self.folder.remove(self.name, [f"used-{self.used_at}"])
        self.used_at = self.now

    def append(
        self,
        new: pa.RecordBatch,
        *,
        was_sent_here: Mask | bool = True,
        footer: Footer | None = None,
    ) -> None:
        """Write entries. Those of rows come with a `footer`, and those with none are marks.

        Keys that only a sibling has sent are stored with sequence number 0.
        """
        segment = self._next_segment(after=self.last_sequence, is_sorted=False)
        sequence = pa.array(np.broadcast_to(was_sent_here, new.num_rows) * np.int64(segment.last))
        footer = replace(
            footer or self.footer.after_marks(), bookmark=None, last_read=None, is_as_seen=False
        )
        segment.write([new.append_column("sequence", sequence)], lambda: footer)
        self.segments.append(segment)

    def mark_for_resend(self, keys: Sequence[pa.Array]) -> None:
        """Have the next run send or delete those of these keys that are this ledger's worker's."""
        if (is_own := owns(self.worker, keys)).any():
            self.append(entries.entry_batch(keys, fingerprints.IN_DOUBT).filter(is_own))

    def mark_all_for_resend(self) -> None:
        """Have the next whole read send every row, and every tombstone that the share has."""
        self._merge(replace(self.footer, seen_files=None), self._mark_all, edits_after=0)

    def give_up_on_keys_in_doubt(self) -> None:
        """Stop looking for the marked keys, after a whole read has failed to reach them."""
        if self.has_keys_in_doubt:
            self._merge(self.footer, _mark_out_of_reach)

    def compact(self, footer: Footer | None = None) -> None:
        """Leave at most two segments, both sorted, and store this footer if one is given."""
        is_compact = all(segment.is_sorted for segment in self.segments)
        if not is_compact or footer not in (None, self.footer):
            self._merge(footer or self.footer)

    def entries_after(self, sequence: int) -> Iterator[pa.RecordBatch]:
        """Yield the entries that this ledger itself has written after a sequence number."""
        require_usable_chain(self.segments, self.last_sequence)
        for segment in self.segments:
            for batch in segment.read() if segment.last > sequence else ():
                yield batch.filter(pc.greater(batch["sequence"], sequence))

    def readable_entries(self) -> Iterator[pa.RecordBatch]:
        """Yield every entry that can be read, and warn of the segments that cannot."""
        for segment in self.segments:
            try:
                yield from segment.read()
            except DamagedLedgerError as error:  # noqa: PERF203
                logger.warning("Passing over part of the ledger %s: %s", self.name, error)

    def delete(self) -> None:
        """Remove the ledger's files."""
        self.folder.remove(self.name, self._files)

    def _merge(
        self, footer: Footer, edit: Edit | None = None, *, edits_after: int | None = None
    ) -> None:
        """Replace segments by one sorted segment, passing their entries through `edit`.

        The oldest segment is by far the largest, and is left alone if it can be: if the others are
        small, and it has no key in doubt and no write after `edits_after`.
        """
        sizes = [sum(segment.footer.counts) for segment in self.segments]
        keeps_oldest = bool(
            self.segments
            and not self.segments[0].footer.in_doubt
            and (edits_after is None or self.segments[0].last <= edits_after)
            and sum(sizes[1:]) <= min(sizes[0] // 8, _MAX_RECENT_ENTRIES)
        )
        kept, inputs = self.segments[:keeps_oldest], self.segments[keeps_oldest:]
        stored = (batch for segment in inputs for batch in segment.read())
        batches = merged(stored, sum(sizes[keeps_oldest:]))
        result = self._next_segment(after=kept[-1].last if kept else 0, is_sorted=True)
        forgot_at = footer.forgot_at

        def without_old_deletes(batch: pa.RecordBatch) -> pa.RecordBatch:
            nonlocal forgot_at
            if (keep := self._is_worth_keeping(batch)).all():
                return batch
            forgot_at = result.last
            return batch.filter(keep)

        if not keeps_oldest:
            footer = replace(footer, horizon=max(footer.horizon, self._committed))
            batches = map(without_old_deletes, batches)
        if edit:
            footer = footer.after_marks()
        batches = map(edit, batches) if edit else batches
        result.write(batches, lambda: replace(footer, forgot_at=forgot_at))
        self.segments = [*kept, result]
        self.folder.remove(self.name, [segment.name for segment in inputs])

    def _is_worth_keeping(self, batch: pa.RecordBatch) -> Mask:
        """Pick all but the committed deletes, and also tombstones that the share may still hold."""
        values, sequence = entries.fingerprints_of(batch), batch["sequence"].to_numpy()
        is_recent = sequence > self.now - atlassian.TOMBSTONE_DAYS * DAY
        keep: Mask = fingerprints.may_be_live(values) | (sequence > self._committed)
        keep |= (values == fingerprints.TOMBSTONE) & is_recent
        return keep

    def _mark_uncommitted(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        is_uncommitted = batch["sequence"].to_numpy() > self._committed
        return _marked(batch, is_uncommitted, fingerprints.IN_DOUBT)

    def _mark_all(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        # A tombstone is sent again if the ledger lacks its key. In doubt, it would count as live.
        is_committed = batch["sequence"].to_numpy() <= self._committed
        is_deleted = fingerprints.is_deleted(entries.fingerprints_of(batch))
        batch = batch.filter(~(is_committed & is_deleted))
        is_row = fingerprints.is_row(entries.fingerprints_of(batch))
        return _marked(batch, is_row, fingerprints.IN_DOUBT)

    def _next_segment(self, *, after: int, is_sorted: bool) -> Segment:
        sequence = max(self.now, self.last_sequence + 1)
        return Segment(self.folder, self.name, after, sequence, is_sorted)


def _worker_of(name: str) -> Worker | None:
    """Give the worker that a ledger's name stands for. None if it is not a ledger's name."""
    match = _LEDGER_NAME.fullmatch(name)
    return Worker(int(match[1] or 0), int(match[2] or 1)) if match else None


def _mark_out_of_reach(batch: pa.RecordBatch) -> pa.RecordBatch:
    in_doubt = fingerprints.is_in_doubt(entries.fingerprints_of(batch))
    return _marked(batch, in_doubt, fingerprints.OUT_OF_REACH)


def _marked(batch: pa.RecordBatch, rows: Mask, mark: np.uint64) -> pa.RecordBatch:
    return entries.with_fingerprints(batch, np.where(rows, mark, entries.fingerprints_of(batch)))
