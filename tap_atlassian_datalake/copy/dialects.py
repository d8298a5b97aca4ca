"""The SQL that differs between databases and that can be written without a connection."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass


def _in_double_quotes(name: str) -> str:
    return '"{}"'.format(name.replace('"', '""'))


@dataclass(frozen=True)
class Dialect:
    """How one database quotes a name, and how it picks one row for each key."""

    quote: Callable[[str], str] = _in_double_quotes
    has_qualify: bool = True

    def identifier(self, *names: str) -> str:
        """Quote a name, or the parts of a qualified name."""
        return ".".join(map(self.quote, names))

    def newest_rows(self, source: str, key: Sequence[str], time_column: str) -> str:
        """Write a query for the row of each key that has the latest time."""
        key_list = ", ".join(map(self.quote, key))
        newest_first = f"{self.quote(time_column)} DESC NULLS LAST"
        if self.has_qualify:
            rank = f"ROW_NUMBER() OVER (PARTITION BY {key_list} ORDER BY {newest_first})"
            return f"SELECT * FROM {source}\nQUALIFY {rank} = 1"
        return (
            f"SELECT DISTINCT ON ({key_list}) * FROM {source}\nORDER BY {key_list}, {newest_first}"
        )


POSTGRES = Dialect(has_qualify=False)
DUCKDB = Dialect()
