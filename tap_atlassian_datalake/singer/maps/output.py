"""What the two kinds of mapped stream, in_arrow.py's and by_row.py's, have in common."""

from collections.abc import Mapping
from dataclasses import dataclass

import pyarrow as pa

from tap_atlassian_datalake.errors import TableError
from tap_atlassian_datalake.singer.json_schema import JsonSchema
from tap_atlassian_datalake.singer.masks.columns import TableMasks

KEY_ADVICE = "Build its key from columns that are never null, even in a tombstone."


@dataclass(frozen=True)
class MapOutput:
    """The attributes of a `MappedStream`, and the masks that its map's input goes through."""

    alias: str
    key: tuple[str, ...]
    schema: JsonSchema
    key_inputs: tuple[str, ...]
    may_merge_rows: bool
    computed: dict[str, str]
    masks: TableMasks

    def _checked(self, columns: Mapping[str, pa.Array]) -> pa.RecordBatch:
        """Return the columns as a batch, after checking that no key is null."""
        for name in self.key:
            if columns[name].null_count:
                raise TableError(
                    f"the stream map leaves the key column `{name}` null in some rows. {KEY_ADVICE}"
                )
        return pa.record_batch(columns)


def failed_on_row(cause: str) -> TableError:
    """Return the error for an expression that fails on a live row."""
    return TableError(
        f"the stream map could not be applied to a row ({cause}). "
        "Correct its expressions, and make them allow for nulls."
    )
