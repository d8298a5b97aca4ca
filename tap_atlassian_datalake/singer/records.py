"""Writes rows as RECORD messages."""

from datetime import datetime, timezone

from tap_atlassian_datalake.singer import encoder
from tap_atlassian_datalake.singer.output import Output
from tap_atlassian_datalake.sync.events import Rows


class RecordSink:
    """Writes each batch of rows at once, and buffers nothing."""

    holds_rows = False

    def __init__(self, output: Output) -> None:
        self._output = output

    def write(self, rows: Rows) -> bool:
        """Write the rows. Return True, which means that no earlier row is still buffered."""
        now = datetime.now(timezone.utc)
        for lines in encoder.record_messages(rows.batch, rows.alias, rows.activation_version, now):
            self._output.stop.raise_if_requested()
            self._output.write(lines)
        return True

    def flush(self) -> None:
        """Do nothing, since no rows are buffered."""
