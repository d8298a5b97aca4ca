"""Picks the keys that `check_copy` looks up: some at random, and the ones that were sent last."""

from collections.abc import Collection
from contextlib import closing
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
import pyarrow as pa

from tap_atlassian_datalake.sync.hashing import Hashes
from tap_atlassian_datalake.sync.json_text import text_bytes
from tap_atlassian_datalake.sync.ledger import entries, fingerprints
from tap_atlassian_datalake.sync.ledger.changes import Change
from tap_atlassian_datalake.sync.ledger.entries import EntryEncoder
from tap_atlassian_datalake.sync.ledger.index import Index
from tap_atlassian_datalake.sync.ledger.ledger import Ledger
from tap_atlassian_datalake.sync.ledger.segments import Footer
from tap_atlassian_datalake.sync.sample import Sample, row_digest

RANDOM_KEYS_PER_SEGMENT = 300
RECENT_KEYS = 16


def with_recent_rows(footer: Footer, change: Change, columns: list[str]) -> Footer:
    """Add the last rows of a change to the footer's `recent_rows`."""
    rows, new = change.rows[-RECENT_KEYS:], change.entries[-RECENT_KEYS:]
    keys = zip(*map(_texts, entries.keys_of(new)), strict=True)
    values = [_texts(text_bytes(rows[name])) for name in columns]
    earlier = footer.recent_rows if footer.recent_columns == columns else []
    # There are only a few earlier rows, and `np.isin` would sort the whole change.
    is_resent = np.equal.outer(_numbers(earlier, "hash"), change.entries["hash"].to_numpy()).any(1)
    by_key = {tuple(row["key"]): row for row in compress(earlier, ~is_resent)}
    hashes = new.select(["hash", "fingerprint"]).to_pylist()
    for at, key in enumerate(keys):
        by_key.pop(key, None)
        digest = row_digest(column[at] for column in values)
        by_key[key] = {"key": list(key), **hashes[at], "digest": digest}
    return replace(footer, recent_rows=list(by_key.values())[-RECENT_KEYS:], recent_columns=columns)


def take_sample(ledger: Ledger, encoder: EntryEncoder, columns: Collection[str]) -> Sample:
    """Choose the keys from a compacted ledger. This reads about one partition of each segment."""
    footer = ledger.footer
    # The copy keeps old values in a column that is no longer sent.
    recent = footer.recent_rows if set(footer.recent_columns) <= set(columns) else []
    with closing(Index(ledger.segments)) as index:
        # Another seed in each run, so that many runs together look at many keys.
        chosen = index.random_keys(RANDOM_KEYS_PER_SEGMENT, np.random.default_rng(ledger.now))
        # Each search reads a partition, so only keys that may have been marked are looked up.
        # Stored hashes spare a quiet run the import of polars, which takes longer than the check.
        sent = _numbers(recent, "fingerprint")
        stored, unsure = sent.copy(), np.array(["may_be_marked" in row for row in recent], bool)
        stored[unsure] = index.find(_numbers(recent, "hash")[unsure]).fingerprints
    keys = _key_columns([row["key"] for row in recent], encoder.key_length)
    is_live = fingerprints.is_row(sent) & (stored == sent)
    is_current = is_live | ~(fingerprints.is_row(sent) | fingerprints.may_be_live(stored))
    no_keys = _key_columns([], encoder.key_length)
    live_keys = pa.concat_batches(chosen).columns if chosen else no_keys
    return Sample(
        encoder.sent_keys(live_keys),
        encoder.sent_keys([column.filter(is_current) for column in keys]),
        [row["digest"] for row, wanted in zip(recent, is_live, strict=True) if wanted],
        footer.recent_columns if recent else [],
    )


def _numbers(rows: list[dict[str, Any]], name: str) -> Hashes:
    return np.array([row[name] for row in rows], np.uint64)


def _texts(column: pa.Array) -> list[str | None]:
    texts: list[str | None] = column.view(pa.string()).to_pylist()
    return texts


def _key_columns(keys: list[list[str | None]], length: int) -> list[pa.Array]:
    return [pa.array([key[at] for key in keys], pa.binary()) for at in range(length)]
