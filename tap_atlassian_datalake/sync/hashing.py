"""Hashes rows to 64 bits, for the ledger, the check of repeated keys and `--verify`."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Hashes = NDArray[np.uint64]
Mask = NDArray[np.bool_]


def hash_rows(columns: Sequence[pa.Array], seed: int = 0) -> Hashes:
    """Hash each row of these columns. Nulls count, and so does the order of the columns.

    polars may change the function in any release, so the ledger stores a sample of its results.
    """
    import polars as pl

    # The columns are numbered, as polars would take a name such as `*` for a pattern.
    frame = pl.DataFrame([pl.Series(str(at), column) for at, column in enumerate(columns)])
    return frame.hash_rows(seed).to_numpy()


def mix(values: Hashes) -> Hashes:
    """Scramble each number with SplitMix64's finalizer, so that every bit affects every other."""
    values = (values ^ (values >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return values ^ (values >> np.uint64(31))
