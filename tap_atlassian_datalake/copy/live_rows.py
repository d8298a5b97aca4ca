"""Which rows of a target's table are live. `--views` and `--verify` share this rule."""

from collections.abc import Callable
from dataclasses import dataclass

from tap_atlassian_datalake.copy.dialects import Dialect
from tap_atlassian_datalake.errors import TableError
from tap_atlassian_datalake.sync.spec import DELETED_AT, MappedStream, tombstone_flag

_EXTRACTED_AT = "_sdc_extracted_at"


@dataclass(frozen=True)
class LiveRows:
    """The stored columns that tell live rows from others. With none, every row is live."""

    # A row is deleted if this time is set, or if this boolean is true.
    deleted_at: str | None = None
    deleted_flag: str | None = None
    # In a table that is only appended to, a key's row with the latest time replaces its others.
    key: tuple[str, ...] = ()
    extracted_at: str | None = None

    @classmethod
    def of(
        cls,
        stream: MappedStream,
        load_method: str | None,
        stored_name: Callable[[str], str | None],
    ) -> "LiveRows":
        """Give a stream's rule. `stored_name` names a column in the table, if the table has it."""
        if load_method == "overwrite":
            return cls()
        flag = tombstone_flag(stream)
        marks = stored_name(DELETED_AT), stored_name(flag) if flag else None
        if load_method != "append-only" or not stream.key:
            return cls(*marks)
        if not (extracted_at := stored_name(_EXTRACTED_AT)):
            raise TableError(
                f"the copy's table has no `{_EXTRACTED_AT}`, which tells a key's newest row. Turn "
                "on the loader's `add_record_metadata`, and run with --full-refresh."
            )
        return cls(*marks, tuple(filter(None, map(stored_name, stream.key))), extracted_at)

    @property
    def columns(self) -> list[str]:
        """The columns that the rule reads."""
        names = (self.deleted_at, self.deleted_flag, *self.key, self.extracted_at)
        return [name for name in names if name]

    def query(self, dialect: Dialect, select_list: str, source: str) -> str:
        """Write a query for the live rows of a table, or of a subquery in parentheses."""
        if self.extracted_at:
            # Tombstones are left out only afterwards, or a deleted key's older row would return.
            source = f"({dialect.newest_rows(source, self.key, self.extracted_at)})"
        conditions = []
        if self.deleted_at:
            conditions.append(f"{dialect.quote(self.deleted_at)} IS NULL")
        if self.deleted_flag:
            conditions.append(f"NOT COALESCE({dialect.quote(self.deleted_flag)}, FALSE)")
        query = dialect.select(select_list, source)
        return f"{query}\nWHERE {' AND '.join(conditions)}" if conditions else query
