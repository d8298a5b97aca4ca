"""Rows shaped like Atlassian's, and the clock that stamps them."""

import json
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone

from tap_atlassian_datalake.demo.envelope import ARI, WORKSPACE_ID, live_row, tombstone_row

NOW = datetime(2025, 3, 10, 12, tzinfo=timezone.utc)
WORKSPACE = "workspace-a"


@dataclass
class Clock:
    """A clock that stands still until it is moved. Call it, or read `now`."""

    now: datetime = NOW

    def __call__(self):
        return self.now

    def advance(self, **duration):
        """Move by `timedelta(**duration)` and return the new time."""
        self.now += timedelta(**duration)
        return self.now

    def ago(self, **duration):
        return self.now - timedelta(**duration)


def ari(n):
    """The ARI of entity number `n`."""
    return f"ari:cloud:jira:site:thing/{n}"


def number(record):
    """The entity number of a row or record: the reverse of `ari`."""
    return int(record[ARI].rpartition("/")[2])


def row(n, stamp=NOW, *, version=1, generation=0, workspace_id=WORKSPACE, **content):
    """Entity `n`, live, with the 13 metadata columns. `content` may override any of them."""
    return live_row(ari(n), workspace_id, stamp, version, generation) | content


def tombstone(n, stamp=NOW, *, version=2, generation=0, workspace_id=WORKSPACE):
    """Entity `n`, deleted, with its content purged."""
    return tombstone_row(ari(n), workspace_id, stamp, version, generation)


def in_order(records):
    """Sort JSON rows by entity number, then by content, so that two lists can be compared."""

    def position(record):
        name = str(record.get(ARI))
        workspace = str(record.get(WORKSPACE_ID))
        return len(name), name, workspace, json.dumps(record, sort_keys=True)

    return sorted(records, key=position)
