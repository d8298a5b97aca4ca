"""What `check_copy` expects to find in the copy, for a few of the keys that were sent."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

import pyarrow as pa

from tap_atlassian_datalake.sharing.protocol import short_digest
from tap_atlassian_datalake.sync.columns import column_types
from tap_atlassian_datalake.sync.spec import MappedStream

# Every database gives these back as the text that was sent.
_EXACT_TYPES = {"string", "integer", "boolean", "date"}


@dataclass(frozen=True)
class Sample:
    """Keys to look up in one table of the copy, in the types in which the stream sends them."""

    # Keys chosen at random, which must all be live.
    live_keys: pa.RecordBatch
    # The keys that were sent last, as rows or as deletes. A restored copy has others' rows there.
    recent_keys: pa.RecordBatch
    # The `row_digest` of each live row among those, over `digest_columns`.
    recent_digests: list[str]
    digest_columns: list[str]


def exact_columns(stream: MappedStream, ignored: Collection[str], *, with_text: bool) -> list[str]:
    """Name the columns whose values are the same text in any copy.

    The key's are among them, or two rows that have swapped their values would pass.
    """
    properties = stream.schema["properties"]
    return [
        name
        for name, kind in column_types(properties)
        if name in properties
        and kind in _EXACT_TYPES
        and (with_text or kind != "string" or name in stream.key)
        and name.lower() not in ignored
        # A map's value need not have the type that its column declares.
        and (name not in stream.computed or (name in stream.key and not stream.by_row))
    ]


def row_digest(texts: Iterable[str | None]) -> str:
    """Give a digest of a row's values. Empty text counts as null, as some loaders store it so."""
    return short_digest([text or None for text in texts])
