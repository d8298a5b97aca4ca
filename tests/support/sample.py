"""The sample share's rows at a given time, read from its files without the tap."""

import json
from functools import lru_cache

from tap_atlassian_datalake.demo.entities import TABLES
from tap_atlassian_datalake.demo.envelope import TOMBSTONE, WORKSPACE_ID
from tap_atlassian_datalake.demo.lake import snapshot_at
from tap_atlassian_datalake.demo.site import horizon
from tap_atlassian_datalake.demo.work import recent_issues
from tests.support import values
from tests.support.rows import in_order

TABLE_NAMES = tuple(table.name for table in TABLES)


@lru_cache(maxsize=256)
def snapshot_of(name, moment):
    return snapshot_at(TABLES[TABLE_NAMES.index(name)], moment)


def sample_snapshot(name, now):
    return snapshot_of(name, horizon(now))


def rows_in(files):
    """The rows of some of the sample's files as Python values, tombstones included."""
    return [row | dict(file.partition_values) for file in files for row in _decoded(file.content)]


@lru_cache(maxsize=1024)
def _decoded(content):
    """Most files stay the same from one moment to the next."""
    return values.read_parquet(content).to_pylist()


def sample_live_rows(name, now):
    """What a target should hold, in the form and order of `Target.live_rows`."""
    snapshot = sample_snapshot(name, now)
    schema = json.loads(snapshot.metadata["schemaString"])
    return in_order(
        values.json_value(row | {WORKSPACE_ID: row[WORKSPACE_ID] or ""}, schema)
        for row in rows_in(snapshot.files)
        if not row.get(TOMBSTONE)
    )


def live_issues(now):
    """The issues that the share shows at this time, each as it then stands."""
    moment = horizon(now)
    return [
        issue.as_of(moment)
        for issue in recent_issues(moment)
        if issue.created_at <= moment and not (issue.deleted_at and issue.deleted_at <= moment)
    ]


def cycle_time(issue):
    """From the first entry into In Progress to the last into Done, if the issue is done."""
    return issue.resolved_at - issue.transitions[0].at if issue.resolved_at else None
