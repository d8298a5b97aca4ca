"""Handles keys that occur more than once in a snapshot.

`DuplicateCheck` makes the target end with the newest row of each. `RowVersions` counts them.
"""

from tap_atlassian_datalake.sync.duplicates.check import (
    DuplicateCheck,
    DuplicateKeyError,
    without_rows,
)
from tap_atlassian_datalake.sync.duplicates.keys import (
    KEY_HASH_BYTES,
    ROW_VERSION_BYTES,
    RowVersions,
)

__all__ = [
    "KEY_HASH_BYTES",
    "ROW_VERSION_BYTES",
    "DuplicateCheck",
    "DuplicateKeyError",
    "RowVersions",
    "without_rows",
]
