"""Rows as RECORD messages: straight from Arrow, or one by one through stream maps."""

import json
from datetime import datetime, timezone

from singer_sdk.singerlib import RecordMessage

from tap_atlassian_datalake.errors import TableError
from tap_atlassian_datalake.singer import encoder
from tap_atlassian_datalake.singer.maps import StreamMaps
from tap_atlassian_datalake.singer.output import Output
from tap_atlassian_datalake.sync.events import Rows
from tap_atlassian_datalake.sync.spec import DELETED_AT


class RecordSink:
    """Writes every row as it comes, so it never holds any back."""

    holds_rows = False

    def __init__(self, output: Output, stream: str, maps: StreamMaps) -> None:
        self._output, self._stream, self._maps = output, stream, maps

    def write(self, rows: Rows) -> bool:
        """Write the rows, and say that all before them are out too."""
        now = datetime.now(timezone.utc)
        if self._maps.is_identity:
            for lines in encoder.record_messages(rows.batch, self._stream, rows.version, now):
                self._output.stop.raise_if_requested()
                self._output.write(lines)
            return True
        # Maps read the encoder's own output, so that both paths give the same values.
        messages = []
        for record in map(json.loads, b"".join(encoder.json_lines(rows.batch)).splitlines()):
            is_tombstone = record[DELETED_AT] is not None
            version = None if is_tombstone else rows.version
            messages += [
                self._line(RecordMessage(alias, mapped, version, now))
                for alias, mapped in self._maps.apply(record, is_tombstone=is_tombstone)
            ]
        self._output.write(b"".join(messages))
        return True

    def flush(self) -> None:
        """Do nothing, as nothing is held."""

    def _line(self, message: RecordMessage) -> bytes:
        try:
            return self._output.serialize_message(message)
        except (TypeError, ValueError) as error:
            raise TableError(
                f"the stream map gives a value that JSON cannot hold ({type(error).__name__}). "
                "Make its expressions give text, numbers, lists or objects."
            ) from None
