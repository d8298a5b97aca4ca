"""Counts the requests that a run makes to a ledger on a real S3 server."""

import os
import tempfile
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

from aiobotocore.httpsession import AIOHTTPSession

from benchmarks.measures import Bench, Figures, require_rows
from tests.e2e.s3 import BUCKET, start_s3
from tests.support.process import run_tap_inline
from tests.support.rows import row
from tests.support.share import FaultServer

_S3_FILES = 100


def s3_requests(_: Bench) -> Figures:
    """Count the requests to a ledger on S3, for a run that sends 200 rows from 100 new files."""
    send = AIOHTTPSession.send
    with ExitStack() as stack:
        s3 = start_s3(Path(stack.enter_context(tempfile.TemporaryDirectory())), stack.callback)
        variables = {
            "AWS_ACCESS_KEY_ID": s3["key"],
            "AWS_SECRET_ACCESS_KEY": s3["secret"],
            "AWS_ENDPOINT_URL": s3["endpoint_url"],
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        stack.enter_context(mock.patch.dict(os.environ, variables))
        sent = stack.enter_context(
            mock.patch.object(AIOHTTPSession, "send", autospec=True, side_effect=send)
        )
        stack.enter_context((share := FaultServer()).running())
        table = share.add_table()
        for name, days in {"an increment alone": 7, "by default": 0}.items():
            config = share.config(ledger_path=f"s3://{BUCKET}/{days}", full_resync_days=days)
            table.overwrite([row(n) for n in range(1000, 2000)])
            state = run_tap_inline(config, now=share.clock.advance(hours=1)).ok().state
            for n in range(_S3_FILES):
                table.add_file([row(2 * n + m, share.clock.now) for m in (0, 1)])
            sent.reset_mock()
            run = run_tap_inline(config, state=state, now=share.clock.advance(hours=1)).ok()
            require_rows(name, len(run.records()), 2 * _S3_FILES)
            yield f"Ledger on S3, 200 rows in 100 files, {name}", f"{sent.call_count} requests"
