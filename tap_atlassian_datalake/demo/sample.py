"""The sample site behind a running server."""

import contextlib
from collections.abc import Callable, Iterator
from datetime import datetime, timezone
from functools import lru_cache, partial

from tap_atlassian_datalake.demo.entities import TABLES, SampleTable
from tap_atlassian_datalake.demo.lake import snapshot_at
from tap_atlassian_datalake.demo.server import SharingServer
from tap_atlassian_datalake.demo.site import horizon
from tap_atlassian_datalake.demo.snapshot import Snapshot, TableName

SHARE = "sample_share"
SCHEMA = "sample_site"

Clock = Callable[[], datetime]


def _utc_now() -> datetime:
    return datetime.now(timezone.utc)


@contextlib.contextmanager
def serve_sample_share(clock: Clock = _utc_now) -> Iterator[SharingServer]:
    """Serve the site, as it stands by `clock` at each request, until the block ends."""
    server = SharingServer(
        {TableName(SHARE, SCHEMA, table.name): _following(clock, table) for table in TABLES}
    )
    with server.running():
        yield server


def _following(clock: Clock, table: SampleTable) -> Callable[[], Snapshot]:
    build = lru_cache(maxsize=1)(partial(snapshot_at, table))
    return lambda: build(horizon(clock()))
