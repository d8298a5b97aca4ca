"""Syncs the selected streams in turn. One table's failure does not stop the others."""

import logging
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from tap_atlassian_datalake.errors import (
    OutputError,
    SettingsError,
    Stopped,
    TableError,
    quoted,
    working_on,
)
from tap_atlassian_datalake.reports.progress import is_terminal, showing_progress
from tap_atlassian_datalake.reports.summary import log_failed_tables, log_summary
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
    require_one_stream_per_table(streams, source)
    if not any(stream.failure or stream.maps.aliases for stream in streams):
        logger.warning("No stream is selected, so nothing is sent. Check the selection.")
        # A run with no STATE would leave an empty state file behind a plain pipe.
        pipeline.state.write()
    tallies = {stream.name: stream.tally for stream in streams}
    outcomes = dict.fromkeys(tallies, "not started")
    try:
        _sync_in_turn(streams, pipeline, outcomes)
    except (Stopped, KeyboardInterrupt):
        log_summary(tallies, source.started_at, outcomes)
        raise
    log_summary(tallies, source.started_at, outcomes)
    if failed := [name for name, tally in tallies.items() if tally.failure]:
        log_failed_tables(failed, len(streams))
        return False
    _require_a_workspace_match(streams, source)
    _warn_of_unmatched_workspaces(streams, source)
    return True


def _sync_in_turn(
    streams: Sequence[TableStream], pipeline: Pipeline, outcomes: dict[str, str]
) -> None:
    source = pipeline.source
    open_ahead = partial(_open_ahead, source)
    try:
        with ReadAhead(open_ahead, streams, source.settings.max_parallel_api_calls) as opened:
            for stream, snapshot in opened:
                stream.opened_ahead = snapshot.result
                outcomes[stream.name] = "stopped"
                _sync(stream)
                outcomes[stream.name] = "sampled" if stream.ABORT_AT_RECORD_COUNT else ""
    except BaseException:
        # If the output is gone too, the first failure is still the one to report.
        with suppress(OutputError):
            pipeline.state.flush()
        raise
    pipeline.state.flush()


def _sync(stream: TableStream) -> None:
    # Messages that go to the terminal too would run into the bar.
    progress = showing_progress(stream.name, stream.tally, allow_bar=not is_terminal(sys.stdout))
    try:
        with progress, working_on(stream.name):
            stream.sync()
    except TableError as error:
        stream.tally.failure = str(error)
        logger.error("%s failed: %s", stream.name, error)  # noqa: TRY400


def _open_ahead(source: Source, stream: TableStream) -> Snapshot | Plan | None:
    """List an incremental read's files early: on a quiet run, waiting for them is all the work."""
    plan = plan_read(stream.saved, stream.spec, source.settings, source.started_at)
    if plan.mode is not Mode.INCREMENTAL or not stream.maps.aliases:
        return None
    try:
        return open_snapshot(source, stream.spec, stream.saved, most_bytes=_LISTING_AHEAD_BYTES)
    except LongListingError:
        return None


def require_one_stream_per_table(streams: Sequence[TableStream], source: Source) -> None:
    """Refuse two streams with one alias. This builds all maps, so a bad one stops the run early."""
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
    wanted = source.settings.workspace_ids
    # A stream that was only sampled, or that a map removes, may hold the verdict on other ids.
    bookmarks = (stream.tally.bookmark for stream in streams)
    matches = {each.workspace_match for each in bookmarks if each.workspace_ids == wanted}
    if wanted and matches - {None} == {False}:
        raise SettingsError(
            f"`workspace_ids` {quoted(list(wanted))} match no row of any "
            "table. Check them against the share's `workspace_id` column."
        )


def _warn_of_unmatched_workspaces(streams: Sequence[TableStream], source: Source) -> None:
    """Only whole reads can tell a typo from a quiet site. A change of the ids brings them."""
    synced = (each.tally for each in streams if not each.ABORT_AT_RECORD_COUNT)
    tallies = [tally for tally in synced if tally.bookmark.workspace_ids]
    unmatched = set(source.settings.workspace_ids).difference(*(t.workspaces for t in tallies))
    if unmatched and {tally.mode for tally in tallies} == {Mode.WHOLE}:
        logger.warning(
            "Of `workspace_ids`, %s match no row that was read. If that is a typo, the site's "
            "rows are missing from the copy until it is corrected.",
            quoted(sorted(unmatched)),
        )
