"""Which rows of a target's table are live. `--views` and `--verify` share this rule."""

from dataclasses import dataclass

from tap_atlassian_datalake.copy.dialects import Dialect
from tap_atlassian_datalake.sync.spec import MappedStream, StreamSpec


@dataclass(frozen=True)
class LiveRows:
    """The stored columns that tell live rows from others. With none, every row is live."""

    # A row is deleted if this time is set, or if this boolean is true.
    deleted_at: str | None = None
    deleted_flag: str | None = None

    @property
    def columns(self) -> list[str]:
        """The columns that the rule reads."""
        return [name for name in (self.deleted_at, self.deleted_flag) if name]

    def query(self, dialect: Dialect, select_list: str, source: str) -> str:
        """Write a query for the live rows of `source`, which is SQL for a table."""
        conditions = []
        if self.deleted_at:
            conditions.append(f"{dialect.quote(self.deleted_at)} IS NULL")
        if self.deleted_flag:
            conditions.append(f"NOT COALESCE({dialect.quote(self.deleted_flag)}, FALSE)")
        query = f"SELECT {select_list} FROM {source}"
        return f"{query}\nWHERE {' AND '.join(conditions)}" if conditions else query


def tombstone_flag(spec: StreamSpec, stream: MappedStream) -> str | None:
    """Name the share's own deleted flag, unless a map has dropped it or changed its type."""
    flag = spec.roles.tombstone_flag
    return flag if "boolean" in stream.schema["properties"].get(flag, {}).get("type", ()) else None
