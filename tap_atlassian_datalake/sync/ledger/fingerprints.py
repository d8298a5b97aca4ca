"""What a ledger entry's fingerprint says about the target.

A live row's fingerprint is a hash of its content with `ROW_BIT` set. The small numbers that this
leaves free stand for the other things that the ledger can know about a key. They are stored, so
they must keep their values.
"""

import numpy as np

from tap_atlassian_datalake.sync.hashing import Hashes, Mask

# The target may hold anything under the key. The next run sends the key's row, or deletes the key.
IN_DOUBT = np.uint64(0)
# A key that was in doubt, and that a whole read did not reach because of `start_date`. Its row is
# sent if it is ever read, but no further whole read is made to look for it.
OUT_OF_REACH = np.uint64(1)
# The share's own tombstone was sent.
TOMBSTONE = np.uint64(2)
# The row left the share or failed a filter, and the tap sent a tombstone of its own making.
DELETED = np.uint64(3)
# The same, for a key that was imported from a sibling. Later ledgers do not import this entry.
DELETED_FOR_SIBLING = np.uint64(4)
# Never stored: the result of a search for a key that the ledger lacks.
ABSENT = np.uint64(5)
# In doubt like `IN_DOUBT`, but the newest sibling does not have the key as live. A tombstone is
# sent for it all the same, and is not counted as a removal.
PROBABLY_DELETED = np.uint64(6)
ROW_BIT = np.uint64(8)


def is_row(fingerprints: Hashes) -> Mask:
    """Tell which keys were last sent as a live row whose content is known."""
    return (fingerprints & ROW_BIT).astype(bool)


def is_in_doubt(fingerprints: Hashes) -> Mask:
    """Tell which keys the next run must send or delete."""
    in_doubt: Mask = (fingerprints == IN_DOUBT) | (fingerprints == PROBABLY_DELETED)
    return in_doubt


def has_unknown_content(fingerprints: Hashes) -> Mask:
    """Tell which keys may have any row in the target, or none."""
    unknown: Mask = is_in_doubt(fingerprints) | (fingerprints == OUT_OF_REACH)
    return unknown


def may_be_live(fingerprints: Hashes) -> Mask:
    """Tell which keys have, or may have, a live row in the target."""
    return is_row(fingerprints) | has_unknown_content(fingerprints)


def counts_as_live(fingerprints: Hashes) -> Mask:
    """Tell which keys are counted as the target's live rows, when removals are counted."""
    counted: Mask = may_be_live(fingerprints) & (fingerprints != PROBABLY_DELETED)
    return counted


def is_deleted(fingerprints: Hashes) -> Mask:
    """Tell which keys were last sent as a tombstone."""
    deleted: Mask = (fingerprints != ABSENT) & ~may_be_live(fingerprints)
    return deleted
