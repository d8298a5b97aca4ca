"""Decides which rows a read sends, and in what form. Nothing here does I/O."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime

import pyarrow as pa
import pyarrow.compute as pc

from tap_atlassian_datalake.errors import TableError
from tap_atlassian_datalake.parsing import EARLIEST
from tap_atlassian_datalake.sync.spec import DELETED_AT, StreamSpec
from tap_atlassian_datalake.sync.values import clean

_UTC_TIMESTAMP = pa.timestamp("us", "UTC")


@dataclass(frozen=True)
class Admitted:
    """The rows of one batch that pass a read's rules, with some facts about the batch."""

    batch: pa.RecordBatch
    # The newest stamp in any workspace, since time passes for all of them. One in the future does
    # not count: it would hide the rows that are stamped until then.
    newest: datetime | None
    # No admitted row is stamped earlier. A null stamp is the earliest of all.
    oldest: datetime
    replaced: Counter[str]


@dataclass(frozen=True)
class RowRules:
    """Filters and cleans the rows of one read, by its lower bound and `workspace_ids`."""

    spec: StreamSpec
    lower_bound: datetime | None
    workspace_ids: tuple[str, ...]
    now: datetime
    # A report counts the rows with a null key, which a sync refuses.
    allows_null_keys: bool = False

    @property
    def needed_columns(self) -> tuple[str | None, ...]:
        """The columns that these rules look at."""
        roles = self.spec.roles
        workspace = roles.workspace if self.workspace_ids else None
        return (*self.spec.key, roles.stamp, roles.tombstone_flag, workspace)

    def admit(self, batch: pa.RecordBatch) -> Admitted:
        """Filter a batch exactly, since a hint only prunes files, then clean what is left."""
        keep, newest, oldest = None, None, None
        if self.spec.cursor:
            # A stamp that is sent as null must count as null here too.
            stamps = clean(self.stamps(batch), Counter())
            extremes = pc.min_max(stamps).as_py()
            oldest, newest = extremes["min"], extremes["max"]
            if newest and newest > self.now:
                newest = pc.max(stamps.filter(pc.less_equal(stamps, self.now))).as_py()
            if self.lower_bound and oldest and oldest < self.lower_bound:
                bound = pa.scalar(self.lower_bound, _UTC_TIMESTAMP)
                keep = pc.greater_equal(stamps, bound).fill_null(fill_value=True)
                oldest = pc.min(stamps.filter(keep)).as_py()
            if stamps.null_count:
                oldest = None
        if self.workspace_ids:
            workspaces = batch[self.spec.roles.workspace].cast(pa.string())
            wanted = pc.is_in(workspaces, pa.array(self.workspace_ids))
            keep = wanted if keep is None else pc.and_(keep, wanted)
        if keep is not None and keep.false_count:
            batch = batch.filter(keep)
        replaced = Counter[str]()
        cleaned = [clean(column, replaced) for column in batch.columns]
        batch = pa.RecordBatch.from_arrays(cleaned, schema=batch.schema)
        if not self.allows_null_keys:
            batch = self._without_null_keys(batch)
        return Admitted(batch, newest, oldest or EARLIEST, replaced)

    def split(self, part: Admitted, bound: datetime | None) -> list[tuple[bool, pa.RecordBatch]]:
        """Divide rows at a stamp, and say of each part whether it is older. No null stamp is."""
        if bound is None or part.oldest >= bound:
            return [(False, part.batch)]
        is_older = pc.less(self.stamps(part.batch), pa.scalar(bound, _UTC_TIMESTAMP))
        is_older = is_older.fill_null(fill_value=False)
        if not is_older.false_count:
            return [(True, part.batch)]
        return [
            (False, part.batch.filter(pc.invert(is_older))),
            (True, part.batch.filter(is_older)),
        ]

    def outgoing(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Give the columns to send, and mark each tombstone with the time of its delete."""
        deleted_at = pa.nulls(batch.num_rows, _UTC_TIMESTAMP)
        if (is_tombstone := self.is_tombstone(batch)) is not None:
            stamps = self.stamps(batch).fill_null(pa.scalar(self.now, _UTC_TIMESTAMP))
            deleted_at = pc.if_else(is_tombstone, stamps, deleted_at)
        read = set(batch.schema.names)
        selected = batch.select([field.name for field in self.spec.selected if field.name in read])
        return selected.append_column(DELETED_AT, deleted_at)

    def stamps(self, batch: pa.RecordBatch) -> pa.Array:
        """Give the time at which each row was refreshed, in UTC."""
        if self.spec.roles.stamp is None:
            return pa.nulls(batch.num_rows, _UTC_TIMESTAMP)
        return batch[self.spec.roles.stamp].view(_UTC_TIMESTAMP)

    def is_tombstone(self, batch: pa.RecordBatch) -> pa.Array | None:
        """Tell which rows are tombstones, or give None if none is. A null flag means live."""
        flag = self.spec.roles.tombstone_flag
        if flag is None or not batch[flag].true_count:
            return None
        return batch[flag].fill_null(fill_value=False)

    def with_workspace(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Send a null workspace in a key as empty text, as SQL targets refuse a null there."""
        name = self.spec.roles.workspace
        if name in self.spec.key and batch[name].null_count and batch[name].type == pa.string():
            at = batch.schema.get_field_index(name)
            return batch.set_column(at, name, batch[name].fill_null(""))
        return batch

    def _without_null_keys(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Refuse a row whose key has a null, unless it is a tombstone that can be left out."""
        batch = self.with_workspace(batch)
        for name in self.spec.key:
            column = batch[name]
            if not column.null_count:
                continue
            is_tombstone = self.is_tombstone(batch)
            advice = "Set `key_properties` in the catalog to columns that are never null."
            if is_tombstone is not None and not column.filter(pc.invert(is_tombstone)).null_count:
                if self.spec.cursor is None:
                    # These tombstones name no row. A whole read finds the row gone all the same.
                    batch = batch.filter(column.is_valid())
                    continue
                advice = "Tombstones do not keep that column: make the stream FULL_TABLE."
            raise TableError(f"the key column `{name}` is null in some rows. {advice}")
        return batch
