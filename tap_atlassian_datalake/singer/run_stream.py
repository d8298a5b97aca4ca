"""The stream `sync_runs`, in which the tap records the outcome of its own runs."""

from collections.abc import Iterable, Mapping
from typing import Any

from singer_sdk.singerlib import RecordMessage, SchemaMessage

from tap_atlassian_datalake.errors import SettingsError
from tap_atlassian_datalake.singer.output import Output
from tap_atlassian_datalake.singer.state import StateWriter
from tap_atlassian_datalake.sync.spec import table_name

NAME = "sync_runs"
KEY = ("run_id", "stream")

_TEXT = {"type": ["string", "null"]}
_COUNT = {"type": ["integer", "null"]}
_MOMENT = {**_TEXT, "format": "date-time"}
SCHEMA = {
    "type": "object",
    "properties": {
        "run_id": {"type": ["string"]},
        "previous_run_id": _TEXT,
        "stream": {"type": ["string"]},
        "status": _TEXT,
        "error": _TEXT,
        "rows": _COUNT,
        "deletes": _COUNT,
        "late": _COUNT,
        "unchanged": _COUNT,
        "started_at": _MOMENT,
        "finished_at": _MOMENT,
        "mode": _TEXT,
        "reason": _TEXT,
        "bookmark": _MOMENT,
    },
}


def require_free_name(streams: Iterable[str]) -> None:
    """Raise if a table or an alias would be loaded into the same table as `sync_runs`."""
    if any(table_name(name).lower() == NAME for name in streams):
        raise SettingsError(
            f"`run_log` adds the stream {NAME}, and a table or an alias has that name. "
            "Change `stream_naming` or the alias, or turn `run_log` off."
        )


def last_run_id(state: Mapping[str, Any]) -> str | None:
    """Return the id of the run that wrote this state."""
    run_id = (state["bookmarks"].get(NAME) or {}).get("run_id")
    return run_id if isinstance(run_id, str) else None


def write_schema(output: Output) -> None:
    """Write the stream's SCHEMA."""
    output.write_message(SchemaMessage(NAME, SCHEMA, list(KEY)))


def send(output: Output, state: StateWriter, run_id: str, rows: Iterable[dict[str, Any]]) -> None:
    """Write one run's rows and its state. A signal waits until they are all written.

    The stream is never activated, since that would remove the rows of earlier runs.
    """
    with output.stop.deferred():
        write_schema(output)
        for row in rows:
            output.write_message(RecordMessage(NAME, row))
        state.write_entry(NAME, {"run_id": run_id})
