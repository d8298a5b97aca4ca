"""What state remembers about one stream.

`plan` and `advance` change these values, and `state_format` reads and writes them.
"""

from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple


@dataclass(frozen=True)
class Cursor:
    """Singer's standard bookmark. A full-table stream has no column."""

    column: str | None = None
    value: datetime | None = None


@dataclass(frozen=True)
class Scope:
    """The table and the settings from which the copy was made. A change calls for a whole read."""

    # A digest of the server, share, schema and name.
    table_address: str | None = None
    table_id: str | None = None
    key: tuple[str, ...] = ()
    columns: frozenset[str] = frozenset()
    stream_map: str | None = None
    start_date: datetime | None = None
    workspace_ids: tuple[str, ...] = ()
    ledger_ignores: tuple[str, ...] = ()
    stream_map_order: str | None = None
    # As `StreamSpec.key_maps`.
    key_maps: tuple[tuple[str, str], ...] = ()


class TargetColumn(NamedTuple):
    """A column that the target has, with its type in SCHEMA."""

    alias: str
    name: str
    type: str
    # False once the tap has stopped sending it.
    sent: bool


@dataclass(frozen=True)
class Activation:
    """The activation version that live rows carry."""

    version: int
    # True once a read with no lower bound has finished under it. Only then may it be activated.
    complete: bool = False
    # True if rows have been sent that the next activation must remove.
    due: bool = False


@dataclass(frozen=True)
class Delivered:
    """Digests of the files whose rows, from `since` on, have been sent."""

    files: frozenset[str] = field(default=frozenset(), repr=False)
    since: datetime | None = None


@dataclass(frozen=True)
class UnfinishedRead:
    """A read that has begun."""

    # `whole` or `incremental`.
    kind: str
    lower_bound: datetime | None = None
    started_at: datetime | None = None
    newest_stamp: datetime | None = None
    live_rows: int = 0


@dataclass(frozen=True)
class History:
    """What earlier reads found."""

    # When the last finished read, and the last finished whole read, began.
    synced_at: datetime | None = None
    whole_read_at: datetime | None = None
    # When a read that sends every row last began, or else when the tap began to record that.
    resent_at: datetime | None = None
    delta_version: int | None = None
    # A digest of a full-table stream's files. A view's can change while its Delta version stays.
    file_list: str | None = None
    # As of the last whole read.
    live_rows: int | None = None
    has_duplicates: bool = False
    # The length of the last list of files. A short one is fetched before the table's turn.
    listed_files: int | None = None
    # A digest of the SCHEMA messages that were sent last.
    schema: str | None = None


@dataclass(frozen=True)
class Bookmark:
    """One stream's state."""

    cursor: Cursor = field(default_factory=Cursor)
    # None for no state, and for state that holds only the cursor.
    scope: Scope | None = None
    activation: Activation | None = None
    delivered: Delivered = field(default_factory=Delivered)
    unfinished: UnfinishedRead | None = None
    history: History = field(default_factory=History)
    columns: tuple[TargetColumn, ...] = ()
    # For each alias, `<ledger>/<sequence number>`: the target has loaded the writes up to there.
    ledger: tuple[str, ...] = ()
    # The alias and name of each column that the unfinished read sends as null.
    erasing: tuple[tuple[str, str], ...] = ()
    # The job began from a standard bookmark, which said that the target has the rows before this.
    loaded_before: datetime | None = None

    @property
    def is_empty(self) -> bool:
        """Whether it says nothing of what the target has."""
        return not (self.scope or self.cursor.value)

    @property
    def activation_version(self) -> int | None:
        """The activation version that live rows carry, if they carry any."""
        return self.activation.version if self.activation else None

    @property
    def in_whole_read(self) -> bool:
        """Whether a whole read has begun and not finished."""
        return self.unfinished is not None and self.unfinished.kind == "whole"

    @property
    def covers_every_row(self) -> bool:
        """Whether a whole read has begun, at whose end every live row has this job's version."""
        read = self.unfinished
        return bool(read and self.in_whole_read and not (read.lower_bound or self.loaded_before))

    def needs_state_before_rows(self, written: "Bookmark") -> bool:
        """Tell whether the state that was last written would misdescribe this read's rows.

        If the run were killed, the next would then resume under the wrong scope or ledger.
        """

        def terms(bookmark: Bookmark) -> object:
            activates = bookmark.activation is not None
            since, columns = bookmark.delivered.since, bookmark.columns
            return bookmark.scope, bookmark.cursor.column, since, activates, columns

        def ledgers(bookmark: Bookmark) -> set[str]:
            return {position.partition("/")[0] for position in bookmark.ledger}

        return terms(self) != terms(written) or not ledgers(written) <= ledgers(self)
