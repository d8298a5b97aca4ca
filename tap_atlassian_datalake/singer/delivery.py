"""Writes a read's events in an order that is safe to cut at any message."""

from collections.abc import Generator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Protocol

from singer_sdk.metrics import Counter
from singer_sdk.singerlib import ActivateVersionMessage, SchemaMessage

from tap_atlassian_datalake.errors import OutputError
from tap_atlassian_datalake.singer.added_columns import AddedColumns
from tap_atlassian_datalake.singer.output import Output
from tap_atlassian_datalake.singer.state import StateWriter
from tap_atlassian_datalake.sync.events import ActivateVersion, Checkpoint, Event, Rows, Schema
from tap_atlassian_datalake.sync.stats import Stats


class Sink(Protocol):
    """Turns one alias's rows into messages."""

    @property
    def holds_rows(self) -> bool:
        """Whether some rows have not yet reached the output."""

    def write(self, rows: Rows) -> bool:
        """Take rows, and say whether all earlier ones have reached the output."""

    def flush(self) -> None:
        """Write the rows that are held."""


@dataclass
class Delivery:
    """Writes one stream's events as messages. STATE never precedes the rows that it covers."""

    stream: str
    # Sent before the first message that needs them. On SCHEMA alone some loaders rewrite a table.
    schemas: Sequence[SchemaMessage]
    added: Mapping[str, AddedColumns]
    sinks: Mapping[str, Sink]
    output: Output
    state: StateWriter
    stats: Stats
    counter: Counter
    # The newest checkpoint whose rows a sink still buffers, and the newest one offered as STATE.
    _waiting: Checkpoint | None = None
    _last: Checkpoint | None = None

    def deliver(self, events: Generator[Event, None, None]) -> None:
        """Write every event. If the read fails or is stopped, keep what it has achieved."""
        try:
            with closing(events):
                for event in events:
                    with self.output.stop.deferred():
                        self._handle(event)
            self._finish()
        except OutputError:
            # Rows may have been lost, so no checkpoint that is still waiting can be trusted.
            raise
        except BaseException:
            self._finish()
            raise
        finally:
            if self._last:
                self.stats.bookmark = self._last.bookmark()

    def sample(self, events: Generator[Event, None, None], limit: int) -> None:
        """Write the first rows and nothing else: a test run neither deletes nor moves state."""
        left = dict.fromkeys(self.sinks, limit)
        with closing(events):
            for event in events:
                self._write_schemas()
                if isinstance(event, Rows):
                    first = event.batch.slice(0, left[event.alias])
                    self._handle(replace(event, batch=first))
                    left[event.alias] -= first.num_rows
                if not any(left.values()):
                    break

    def _handle(self, event: Event) -> None:
        match event:
            case Schema():
                self._write_schemas()
            case Rows(alias, batch) if batch.num_rows:
                self._write_schemas()
                rows = replace(event, batch=self.added[alias].rows(batch))
                if self.sinks[alias].write(rows) and self._waiting:
                    self._flush(but=alias)
                    self._offer_checkpoint()
                self.stats.rows += batch.num_rows
                self.stats.deletes += event.tombstones
                self.counter.increment(batch.num_rows)
            case ActivateVersion(version):
                self._write_schemas()
                self._flush()
                for alias in self.sinks:
                    self.output.write_message(ActivateVersionMessage(alias, version))
            case Checkpoint():
                if self.state.is_urgent(self.stream, event):
                    self._flush()
                self._waiting = event
                if not any(sink.holds_rows for sink in self.sinks.values()):
                    self._offer_checkpoint()

    def _write_schemas(self) -> None:
        for message in self.schemas:
            self.output.write_message(message)
        self.schemas = ()

    def _finish(self) -> None:
        with self.output.stop.deferred():
            self._flush()
            self._offer_checkpoint()

    def _flush(self, but: str | None = None) -> None:
        for alias in self.sinks.keys() - {but}:
            self.sinks[alias].flush()

    def _offer_checkpoint(self) -> None:
        if self._waiting:
            self._last, self._waiting = self._waiting, None
            self.state.offer(self.stream, self._last)
