"""STATE messages, written as often as they can be without swamping the output."""

import json
import time
from collections.abc import Callable, Mapping
from typing import Any

from tap_atlassian_datalake.singer.output import Output
from tap_atlassian_datalake.sync.bookmark import Bookmark
from tap_atlassian_datalake.sync.events import Checkpoint, Timing
from tap_atlassian_datalake.sync.state_format import write_bookmark

# Every STATE repeats every stream's bookmark. Past a first allowance, those that can wait get
# one byte in twenty, or one message in each interval.
_ALLOWANCE_BYTES = 64 * 1024
_SHARE_OF_OUTPUT = 1 / 20
_INTERVAL_SECONDS = 30


class StateWriter:
    """Writes STATE. It keeps each stream's newest checkpoint until that is written."""

    def __init__(
        self, output: Output, state: dict[str, Any], bookmarks: Mapping[str, Bookmark]
    ) -> None:
        """`state` is what the run was given, and `bookmarks` the same once parsed."""
        self._written = dict(bookmarks)
        self._output = output
        self._state = state
        self._unwritten: dict[str, Callable[[], Bookmark]] = {}
        self._spent_bytes = 0
        self._written_at = time.monotonic()

    def is_urgent(self, stream: str, checkpoint: Checkpoint) -> bool:
        """Tell whether a checkpoint must be written before any further row."""
        if checkpoint.timing is Timing.START_OF_READ:
            written = self._written.get(stream, Bookmark())
            return checkpoint.bookmark().needs_state_before_rows(written)
        return checkpoint.timing is Timing.NOW

    def offer(self, stream: str, checkpoint: Checkpoint) -> None:
        """Take a checkpoint, and write it now if it is urgent or affordable."""
        self._unwritten[stream] = checkpoint.bookmark
        budget = _ALLOWANCE_BYTES + self._output.bytes_written * _SHARE_OF_OUTPUT
        if self.is_urgent(stream, checkpoint):
            self.flush()
        elif self._spent_bytes < budget or time.monotonic() - self._written_at > _INTERVAL_SECONDS:
            self._spent_bytes += self.flush()

    def write_entry(self, name: str, entry: dict[str, Any]) -> None:
        """Write the state with a bookmark that is no table's."""
        self._state.setdefault("bookmarks", {})[name] = entry
        self.write()

    def flush(self) -> int:
        """Write whatever has not been written, and give its size."""
        return self.write() if self._unwritten else 0

    def write(self, new: Mapping[str, Bookmark] | None = None) -> int:
        """Write the state with these bookmarks, even if it has not changed, and give its size."""
        with self._output.stop.deferred():
            changed = {**(new or {}), **{name: build() for name, build in self._unwritten.items()}}
            self._unwritten.clear()
            self._written |= changed
            entries = {stream: write_bookmark(bookmark) for stream, bookmark in changed.items()}
            self._state.setdefault("bookmarks", {}).update(entries)
            message = {"type": "STATE", "value": self._state}
            text = json.dumps(message, separators=(",", ":"), default=str)
            self._output.write(f"{text}\n".encode())
            self._written_at = time.monotonic()
        return len(text)
