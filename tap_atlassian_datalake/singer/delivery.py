"""Writes a read's events in an order that is safe to cut at any message."""

from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Protocol

from singer_sdk.metrics import Counter
from singer_sdk.singerlib import ActivateVersionMessage

from tap_atlassian_datalake.errors import OutputError
from tap_atlassian_datalake.singer.output import Output
from tap_atlassian_datalake.singer.state import StateKeeper
from tap_atlassian_datalake.sync.events import Activation, Checkpoint, Event, Rows, Tally


class Sink(Protocol):
    """Turns rows into messages."""

    @property
    def holds_rows(self) -> bool:
        """Whether some rows have not yet reached the output."""

    def write(self, rows: Rows) -> bool:
        """Take rows, and say whether all earlier ones have reached the output."""

    def flush(self) -> None:
        """Write the rows that are held."""


@dataclass
class Delivery:
    """One stream's way to the target. STATE never precedes the rows that it covers."""

    stream: str
    aliases: Sequence[str]
    sink: Sink
    output: Output
    state: StateKeeper
    tally: Tally
    counter: Counter
    _waiting: Checkpoint | None = None
    _last: Checkpoint | None = None

    def deliver(self, events: Generator[Event, None, None]) -> None:
        """Write every event. If the read fails or is stopped, keep what it has achieved."""
        try:
            with closing(events):
                for event in events:
                    with self.output.stop.deferred():
                        self._handle(event)
        except OutputError:
            # Rows may have been lost, so no checkpoint that is still waiting can be trusted.
            raise
        except BaseException:
            with self.output.stop.deferred():
                self.sink.flush()
                self._release()
                self.state.flush()
            raise
        finally:
            if self._last:
                self.tally.bookmark = self._last.bookmark()

    def sample(self, events: Generator[Event, None, None], limit: int) -> None:
        """Write the first rows and nothing else: a test run neither deletes nor moves state."""
        with closing(events):
            for event in events:
                if isinstance(event, Rows) and self.tally.rows < limit:
                    self._handle(
                        replace(event, batch=event.batch.slice(0, limit - self.tally.rows))
                    )
                if self.tally.rows >= limit:
                    break

    def _handle(self, event: Event) -> None:
        match event:
            case Rows(batch):
                if self.sink.write(event):
                    self._release()
                self.tally.rows += batch.num_rows
                self.tally.deletes += event.tombstones
                self.counter.increment(batch.num_rows)
            case Activation(version):
                self.sink.flush()
                for alias in self.aliases:
                    self.output.write_message(ActivateVersionMessage(alias, version))
            case Checkpoint(urgent=urgent):
                if urgent:
                    self.sink.flush()
                self._waiting = event
                if not self.sink.holds_rows:
                    self._release()

    def _release(self) -> None:
        if self._waiting:
            self._last, self._waiting = self._waiting, None
            self.state.offer(self.stream, self._last)
