"""The sample share's rows, for a tap that read it by the real clock."""

import json
from datetime import datetime, timedelta, timezone

from tests.support.sample import sample_live_rows, sample_snapshot


def now():
    return datetime.now(timezone.utc)


def sample_schema(name):
    return json.loads(sample_snapshot(name, now()).metadata["schemaString"])


def versions_since(started, name):
    """The table's live rows at each commit that a run could have read: there is one a minute."""
    first = started.replace(second=0, microsecond=0)
    minutes = (now() - first) // timedelta(minutes=1)
    return [sample_live_rows(name, first + timedelta(minutes=n)) for n in range(minutes + 1)]
