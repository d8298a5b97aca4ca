"""Rows as BATCH files, written straight from Arrow.

The SDK's own batching ignores stream maps, guesses Parquet types and writes STATE too early.
"""

import gzip
import re
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import IO, Any, Protocol
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from singer_sdk.metrics import Counter

from tap_atlassian_datalake.delta.arrays import convert_leaves
from tap_atlassian_datalake.errors import OutputError
from tap_atlassian_datalake.singer import encoder
from tap_atlassian_datalake.singer.json_text import json_values
from tap_atlassian_datalake.singer.output import Output, line
from tap_atlassian_datalake.sync.events import Rows
from tap_atlassian_datalake.sync.spec import DELETED_AT

TABLE_VERSION = "_sdc_table_version"
# SDK targets load a whole file into memory.
MAX_FILE_BYTES = 64 * 1024 * 1024
_COPY_BYTES = 1024 * 1024


class BatchStorage(Protocol):
    """The part of the SDK's storage target that is used here."""

    root: str
    prefix: str | None

    def open(self, filename: str, mode: str = ...) -> AbstractContextManager[IO[Any]]:
        """Open a file, which appears under its name only once it is closed."""

    def get_url(self, filename: str) -> str:
        """Give the address that a target reads."""


@dataclass(frozen=True)
class BatchSettings:
    """The `batch_config` setting."""

    format: str
    compression: str | None
    most_rows: int
    storage: BatchStorage


class BatchSink:
    """Fills one file at a time, and announces each once storage holds all of it."""

    def __init__(
        self, output: Output, stream: str, settings: BatchSettings, counter: Counter
    ) -> None:
        self._output, self._stream = output, stream
        self._settings, self._counter = settings, counter
        # A stream's name comes from the server, and must not steer the path.
        self._stem = f"{re.sub(r'[^A-Za-z0-9_]', '_', stream)[:100]}-{uuid.uuid4().hex}"
        self._files_stored = 0
        self._file: _OpenFile | None = None

    @property
    def holds_rows(self) -> bool:
        """Whether some rows are in no announced file. It stays true if their file was lost."""
        return self._file is not None

    def write(self, rows: Rows) -> bool:
        """Take the rows, and say whether all that came before them have now been announced."""
        # A target gives BATCH rows no version of its own, and would delete them on activation.
        version = pc.if_else(
            rows.batch[DELETED_AT].is_null(), pa.scalar(rows.version, pa.int64()), None
        )
        batch, stored_before = rows.batch.append_column(TABLE_VERSION, version), self._files_stored
        while batch.num_rows:
            with self._storing():
                file = self._file = self._file or _OpenFile(self._settings)
                room = self._settings.most_rows - file.rows
                file.append(batch.slice(0, room))
            batch = batch.slice(min(room, batch.num_rows))
            if file.rows >= self._settings.most_rows or file.arrow_bytes >= MAX_FILE_BYTES:
                self.flush()
        return self._files_stored > stored_before

    def flush(self) -> None:
        """Store and announce the open file."""
        if self._file is None:
            return
        settings = self._settings
        suffix = ".gz" if (settings.format, settings.compression) == ("jsonl", "gzip") else ""
        number = self._files_stored + 1
        name = f"{settings.storage.prefix or ''}{self._stem}-{number:06}.{settings.format}{suffix}"
        with self._storing():
            with self._file.finish() as content, settings.storage.open(name, "wb") as stored:
                shutil.copyfileobj(content, stored, _COPY_BYTES)
            self._output.bytes_written += self._file.arrow_bytes
            url = _manifest_url(settings.storage, name)
        encoding = {"format": settings.format, "compression": settings.compression or "none"}
        self._output.write(
            line({"type": "BATCH", "stream": self._stream, "encoding": encoding, "manifest": [url]})
        )
        self._file, self._files_stored = None, number
        self._counter.increment()

    @contextmanager
    def _storing(self) -> Iterator[None]:
        try:
            yield
        except ImportError as error:
            raise OutputError(
                f"`batch_config.storage` needs a package that is not installed ({error}). "
                "For S3, install the tap with its `s3` extra."
            ) from None
        except Exception as error:  # noqa: BLE001 - each file system has errors of its own
            raise OutputError(
                f"cannot write a batch file ({type(error).__name__}: {error}). "
                "Check `batch_config.storage`, and the space there and in the temporary folder."
            ) from None


def _manifest_url(storage: BatchStorage, name: str) -> str:
    url = storage.get_url(name)
    # The SDK escapes a plain folder's name, as in `my%20files`, but its targets do not unescape.
    is_escaped = url.startswith("file:") and not storage.root.startswith("file:")
    return unquote(url) if is_escaped else url


class _OpenFile:
    """A batch file on temporary disk, so that storage never sees half of one."""

    def __init__(self, settings: BatchSettings) -> None:
        self.rows = 0
        self.arrow_bytes = 0
        self._settings = settings
        self._content = tempfile.TemporaryFile()  # noqa: SIM115
        self._writer: Any = None

    def append(self, batch: pa.RecordBatch) -> None:
        compression = self._settings.compression
        if self._settings.format == "parquet":
            batch = _parquet_batch(batch)
            self._writer = self._writer or pq.ParquetWriter(
                self._content,
                batch.schema,
                compression=compression or "none",
                compression_level=1 if compression == "gzip" else None,
                # The file is read once, whole, so these would only cost time.
                use_dictionary=False,
                write_statistics=False,
            )
            self._writer.write_batch(batch)
        elif compression == "gzip":
            self._writer = self._writer or gzip.GzipFile("", "wb", 1, self._content)
            self._writer.write(encoder.json_lines(batch))
        else:
            self._content.write(encoder.json_lines(batch))
        self.rows += batch.num_rows
        self.arrow_bytes += batch.nbytes

    def finish(self) -> IO[bytes]:
        if self._writer:
            self._writer.close()
        self._content.seek(0)
        return self._content


def _parquet_batch(batch: pa.RecordBatch) -> pa.RecordBatch:
    return pa.RecordBatch.from_arrays(list(map(_parquet_values, batch.columns)), batch.schema.names)


def _parquet_values(array: pa.Array) -> pa.Array:
    """Keep the types that a SQL column has. What lands in a JSON column is spelt as in RECORDs."""
    kind = array.type
    if pa.types.is_temporal(kind) or pa.types.is_decimal(kind):
        return array
    spelt = json_values(array)
    return convert_leaves(spelt, _unless_empty_struct, lambda keys: keys)


def _unless_empty_struct(values: pa.Array) -> pa.Array:
    """Parquet cannot store a struct whose members are all deselected."""
    return pa.nulls(len(values)) if pa.types.is_struct(values.type) else values
