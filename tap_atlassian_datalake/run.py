"""Syncs the selected streams in turn. One table's failure does not stop the others."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from tap_atlassian_datalake.errors import OutputError, RunError, SettingsError, TableError, quoted
from tap_atlassian_datalake.reports.progress import log_summary
from tap_atlassian_datalake.sharing.client import LongListingError
from tap_atlassian_datalake.sharing.read_ahead import ReadAhead
from tap_atlassian_datalake.singer.stream import Pipeline, TableStream
from tap_atlassian_datalake.sync.plan import Mode, Plan, plan_read
from tap_atlassian_datalake.sync.snapshot import Snapshot, Source, open_snapshot

logger = logging.getLogger(__name__)

# A longer file list waits for its turn, so that those held ahead stay small.
_LISTING_AHEAD_BYTES = 1024 * 1024


def sync_streams(streams: Sequence[TableStream], pipeline: Pipeline) -> bool:
    """Sync each stream, and say whether all succeeded."""
    source = pipeline.source
    _require_one_stream_per_table(streams, source)
    open_ahead = partial(_open_ahead, source)
    try:
        with ReadAhead(open_ahead, streams, source.settings.max_parallel_api_calls) as opened:
            for stream, snapshot in opened:
                stream.opened_ahead = snapshot.result
                _sync(stream)
    except BaseException:
        # If the output is gone too, the first failure is still the one to report.
        with suppress(OutputError):
            pipeline.state.flush()
        raise
    pipeline.state.flush()
    log_summary({stream.name: stream.tally for stream in streams})
    _require_a_workspace_match(streams, source)
    if failed := [stream.name for stream in streams if stream.tally.failure]:
        logger.error("%d of %d tables failed: %s.", len(failed), len(streams), ", ".join(failed))
    return not failed


def _sync(stream: TableStream) -> None:
    try:
        stream.sync()
    except TableError as error:
        stream.tally.failure = str(error)
        logger.error("%s failed: %s", stream.name, error)  # noqa: TRY400
    except RunError as error:
        error.stream = stream.name
        raise
    except OSError as error:
        failure = OutputError(
            f"cannot use the temporary folder: {error.strerror or error}. "
            "Free some space there, or set TMPDIR to a larger one."
        )
        failure.stream = stream.name
        raise failure from None


def _open_ahead(source: Source, stream: TableStream) -> Snapshot | Plan | None:
    """List an incremental read's files early: on a quiet run, waiting for them is all the work."""
    plan = plan_read(stream.saved, stream.spec, source.settings, source.started_at)
    if plan.mode is not Mode.INCREMENTAL or not stream.maps.aliases:
        return None
    try:
        return open_snapshot(source, stream.spec, stream.saved, most_bytes=_LISTING_AHEAD_BYTES)
    except LongListingError:
        return None


def _require_one_stream_per_table(streams: Sequence[TableStream], source: Source) -> None:
    """Also builds every stream's maps, so that a bad one stops the run before any row."""
    owners: dict[str, str] = {}
    for stream in streams:
        with suppress(TableError):
            for alias in stream.maps.aliases:
                owner = owners.setdefault(alias, stream.name)
                if owner != stream.name and source.settings.emit_activate_version_messages:
                    raise SettingsError(
                        f"`stream_maps` sends both {owner} and {stream.name} to {alias}, where "
                        "each would delete the other's rows. Set `emit_activate_version_messages` "
                        "to false, or give them different aliases."
                    )


def _require_a_workspace_match(streams: Sequence[TableStream], source: Source) -> None:
    matches = {
        stream.tally.bookmark.workspace_match for stream in streams if not stream.tally.failure
    }
    if source.settings.workspace_ids and matches - {None} == {False}:
        raise SettingsError(
            f"`workspace_ids` {quoted(list(source.settings.workspace_ids))} match no row of any "
            "table. Check them against the share's `workspace_id` column."
        )
