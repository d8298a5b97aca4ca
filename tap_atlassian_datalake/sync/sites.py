"""Gives a site to each tombstone whose `workspace_id` is null. Nothing here does I/O.

The default key has the site in it, so such a tombstone would delete nothing. Its ARI names one
entity in the whole organization, and so it can be sent once for each site that the table has.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tap_atlassian_datalake import atlassian
from tap_atlassian_datalake.sync.rows import RowRules


def in_batch(rules: RowRules, batch: pa.RecordBatch) -> set[str]:
    """Give the sites of some rows. Live rows with no site count as empty text, as in a key."""
    sites = batch[rules.spec.roles.workspace].cast(pa.string())
    if (is_tombstone := rules.is_tombstone(batch)) is not None:
        sites = sites.filter(pc.or_(sites.is_valid(), pc.invert(is_tombstone)))
    return {site or "" for site in pc.unique(sites).to_pylist()}


def tombstones_without_site(rules: RowRules, batch: pa.RecordBatch) -> pa.Array | None:
    """Tell which rows are tombstones that need a site, or give None if none does."""
    name, key = rules.spec.roles.workspace, rules.spec.key
    if name not in batch.schema.names or not batch[name].null_count or rules.allows_null_keys:
        return None
    is_tombstone = rules.is_tombstone(batch)
    if is_tombstone is None or atlassian.RESOURCE not in map(str.lower, key):
        return None
    lacks_site = pc.and_(is_tombstone, batch[name].is_null())
    return lacks_site if lacks_site.true_count and batch[name].type == pa.string() else None


def in_every_site(
    rules: RowRules, batch: pa.RecordBatch, lacks_site: pa.Array, sites: Sequence[str]
) -> pa.RecordBatch:
    """Replace those tombstones by a copy for each site."""
    name = rules.spec.roles.workspace
    # With no site in the key, one copy is enough to pass `workspace_ids`.
    wanted = (sites if name in rules.spec.key else sites[:1]) or [""]
    # The copies stay in their row's place, so that positions do not depend on where batches end.
    copies = np.where(lacks_site, len(wanted), 1)
    batch = batch.take(np.repeat(np.arange(batch.num_rows), copies))
    filled = pa.array([*wanted] * lacks_site.true_count, pa.string())
    column = pc.replace_with_mask(batch[name], pa.array(np.repeat(lacks_site, copies)), filled)
    return batch.set_column(batch.schema.get_field_index(name), name, column)
