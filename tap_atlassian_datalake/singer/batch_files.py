"""Writes rows to batch files straight from Arrow, and announces the files in BATCH messages.

The SDK's own batching is not used. It ignores stream maps, guesses Parquet types and writes STATE
too early.
"""

import gzip
import io
import logging
import os
import posixpath
import re
import sys
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote

import fsspec
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from singer_sdk.helpers._batch import DEFAULT_BATCH_SIZE, StorageTarget
from singer_sdk.metrics import Counter
from zlib_ng.zlib_ng import crc32

from tap_atlassian_datalake.delta.arrays import Convert, convert_leaves
from tap_atlassian_datalake.delta.batch_sizes import coalesced
from tap_atlassian_datalake.delta.schema import Struct, holds_map
from tap_atlassian_datalake.errors import OutputError, keep_secret
from tap_atlassian_datalake.permissions import file_mode, make_folder
from tap_atlassian_datalake.singer import encoder
from tap_atlassian_datalake.singer.backlog import Backlog
from tap_atlassian_datalake.singer.output import Output, line
from tap_atlassian_datalake.sync.events import Rows
from tap_atlassian_datalake.sync.json_text import column_text, json_values
from tap_atlassian_datalake.sync.spec import DELETED_AT, StreamSpec

logger = logging.getLogger(__name__)

TABLE_VERSION = "_sdc_table_version"
# SDK targets load a whole file into memory.
MAX_FILE_BYTES = 64 * 1024 * 1024
# The least memory that an array takes, however few values it has.
_ARRAY_OVERHEAD_BYTES = 1024
_SECRET_OPTION = re.compile("key|secret|token|password|credential", re.IGNORECASE)


@dataclass(frozen=True)
class BatchSettings:
    """The `batch_config` setting, with the backlog of files that all streams of a run share."""

    format: str
    compression: str | None
    most_rows: int
    storage: StorageTarget
    backlog: Backlog

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> "BatchSettings":
        """Read the setting, which must already have been validated."""
        encoding, storage = config["encoding"], config["storage"]
        # The SDK creates the root, but not a folder that the prefix names.
        folder, _, prefix = (storage.get("prefix") or "").rpartition("/")
        root = posixpath.join(os.path.expanduser(storage["root"]), folder.lstrip("/"))  # noqa: PTH111
        _hide_secrets(params := storage.get("params") or {})
        most_rows = int(config.get("batch_size") or DEFAULT_BATCH_SIZE)
        target = StorageTarget(root, prefix, params)
        # Arrow IPC has no gzip.
        compression = None if encoding["format"] == "arrow" else encoding.get("compression")
        # If standard output is a file, no loader is reading it, so the tap must not wait for one.
        backlog = Backlog(has_reader=bool(sys.stdout) and not sys.stdout.seekable())
        return cls(encoding["format"], compression, most_rows, target, backlog)

    def warn_of_maps(self, spec: StreamSpec) -> None:
        """Warn if the table has a map column, which the chosen format would change."""
        if self.format == "parquet" and holds_map(Struct(spec.selected)):
            logger.warning(
                "%s has a map column, which SDK targets load from Parquet as a list of pairs. "
                "Arrow and JSONL batches keep it an object.",
                spec.name,
            )


def batch_schema(schema: dict[str, Any]) -> dict[str, Any]:
    """Return the schema with a column added for each row's activation version."""
    version = {TABLE_VERSION: {"type": ["integer", "null"]}}
    return {**schema, "properties": {**schema["properties"], **version}}


class BatchSink:
    """Buffers a stream's rows, and writes them a file at a time.

    A file's BATCH message is sent only when the whole file is in storage.
    """

    def __init__(
        self, output: Output, stream: str, settings: BatchSettings, counter: Counter
    ) -> None:
        self._output, self._stream = output, stream
        self._settings, self._counter = settings, counter
        # A stream's name comes from the server, so characters such as `/` must not reach the path.
        self._stem = f"{re.sub(r'[^A-Za-z0-9_]', '_', stream)[:100]}-{uuid.uuid4().hex}"
        self._files_stored = 0
        self._buffer: list[pa.RecordBatch] = []
        self._buffered_rows = self._buffered_bytes = 0

    @property
    def holds_rows(self) -> bool:
        """Whether rows are buffered that no BATCH message covers, as after a failed write."""
        return bool(self._buffer)

    def write(self, rows: Rows) -> bool:
        """Buffer the rows. Return whether a file was written, so that all earlier rows are sent."""
        # A target gives BATCH rows no activation version, and would delete them on activation.
        is_live = rows.batch[DELETED_AT].is_null()
        versions = pc.if_else(is_live, pa.scalar(rows.activation_version, pa.int64()), None)
        batch, stored_before = rows.batch.append_column(TABLE_VERSION, versions), self._files_stored
        while batch.num_rows:
            part = batch.slice(0, self._settings.most_rows - self._buffered_rows)
            batch = batch.slice(part.num_rows)
            self._buffer.append(part)
            self._buffered_rows += part.num_rows
            self._buffered_bytes += max(part.nbytes, part.num_columns * _ARRAY_OVERHEAD_BYTES)
            if (
                self._buffered_rows >= self._settings.most_rows
                or self._buffered_bytes >= MAX_FILE_BYTES
            ):
                self.flush()
        return self._files_stored > stored_before

    def flush(self) -> None:
        """Write the buffered rows to a file, and send its BATCH message."""
        if not self._buffer:
            return
        settings = self._settings
        number = self._files_stored + 1
        stem = f"{settings.storage.prefix or ''}{self._stem}-{number:06}"
        store = self._store_arrow if settings.format == "arrow" else self._store_parquet_or_jsonl
        with self._storage_errors():
            url = store(stem)
        encoding = {"format": settings.format, "compression": settings.compression or "none"}
        self._output.write(
            line({"type": "BATCH", "stream": self._stream, "encoding": encoding, "manifest": [url]})
        )
        self._output.bytes_written += self._buffered_bytes
        self._buffer, self._buffered_rows, self._buffered_bytes = [], 0, 0
        self._files_stored = number
        self._counter.increment()

    def _store_parquet_or_jsonl(self, stem: str) -> str:
        """Write the buffered rows to a file, and return its URL."""
        settings = self._settings
        suffix = ".gz" if (settings.format, settings.compression) == ("jsonl", "gzip") else ""
        name = f"{stem}.{settings.format}{suffix}"
        write_file = _write_parquet if settings.format == "parquet" else _write_jsonl
        with _new_file(settings.storage, name) as file:
            write_file(file, self._buffer, settings.compression)
        return _manifest_url(settings.storage, name)

    def _store_arrow(self, stem: str) -> str:
        """Wait for room, write the buffered rows to an Arrow file, and return its URL.

        Arrow's file format has no checksum. One goes into the file's name, where
        target-postgres-arrow checks it and where it cannot disturb any other target.
        """
        batches = [_converted(batch, _arrow_values) for batch in coalesced(iter(self._buffer))]
        backlog = self._settings.backlog
        _write_arrow(measured := _SizeAndChecksum(), batches)
        name = f"{stem}-crc32-{measured.crc32:08x}.arrow"
        url = _manifest_url(self._settings.storage, name)
        backlog.wait_for_room(measured.size, lambda: self._output.stop.requested)
        with _new_file(self._settings.storage, name) as file:
            _write_arrow(file, batches)
        if path := _local_path(url):
            backlog.add(path, measured.size)
        return url

    @contextmanager
    def _storage_errors(self) -> Iterator[None]:
        """Turn any error of the storage into an OutputError."""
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


class _SizeAndChecksum(io.BytesIO):
    """A file that measures what is written to it, and stores nothing."""

    size = crc32 = 0

    def write(self, data: Any, /) -> int:
        self.size += len(data)
        self.crc32 = crc32(data, self.crc32)
        return len(data)


def _hide_secrets(params: Mapping[str, Any]) -> None:
    """Keep the storage's keys out of errors, and out of the S3 libraries' debug lines."""
    for library in ("botocore", "aiobotocore", "s3fs"):
        logging.getLogger(library).setLevel(logging.WARNING)
    for name, value in params.items():
        if isinstance(value, Mapping):
            _hide_secrets(value)
        elif isinstance(value, str) and _SECRET_OPTION.search(name):
            keep_secret(value)


def _manifest_url(storage: StorageTarget, name: str) -> str:
    url = storage.get_url(name)
    # The SDK escapes a plain folder's name, as in `my%20files`, but its targets do not unescape.
    is_escaped = url.startswith("file:") and not storage.root.startswith("file:")
    return unquote(url) if is_escaped else url


def _local_path(url: str) -> Path | None:
    return Path(fsspec.url_to_fs(url)[1]) if url.startswith("file:") else None


@contextmanager
def _new_file(storage: StorageTarget, name: str) -> Iterator[IO[bytes]]:
    """Open a batch file. The SDK would let every user of the machine read a local one."""
    if not (path := _local_path(_manifest_url(storage, name))):
        with storage.open(name, "wb") as file:
            yield file
        return
    make_folder(path.parent)
    path.touch(0o600)
    try:
        path.chmod(file_mode(path.parent))
        with path.open("wb") as file:
            yield file
    except BaseException:
        path.unlink()
        raise


def _write_jsonl(file: IO[bytes], batches: list[pa.RecordBatch], compression: str | None) -> None:
    with gzip.GzipFile("", "wb", 1, file) if compression == "gzip" else nullcontext(file) as lines:
        for batch in coalesced(iter(batches)):
            lines.writelines(encoder.json_lines(batch))


def _write_parquet(file: IO[bytes], batches: list[pa.RecordBatch], compression: str | None) -> None:
    pq.write_table(
        pa.Table.from_batches(_converted(batch, _parquet_values) for batch in batches),
        file,
        compression=compression or "none",
        compression_level=1 if compression == "gzip" else None,
        write_page_checksum=True,
        # The file is read once, whole, so these would only cost time.
        use_dictionary=False,
        write_statistics=False,
    )


def _write_arrow(file: IO[bytes], batches: list[pa.RecordBatch]) -> None:
    with pa.ipc.new_file(file, batches[0].schema) as writer:
        for batch in batches:
            writer.write_batch(batch)


def _converted(batch: pa.RecordBatch, convert: Convert) -> pa.RecordBatch:
    return pa.RecordBatch.from_arrays(list(map(convert, batch.columns)), batch.schema.names)


def _arrow_values(array: pa.Array) -> pa.Array:
    """Convert a column for an Arrow file.

    Nested values become JSON text, which the SDK parses and which warehouses load unchanged.
    Decimals are text, as in SCHEMA: the SDK's reader, nanoarrow, misreads negative ones.
    """
    if not pa.types.is_nested(array.type):
        return array if pa.types.is_temporal(array.type) else json_values(array)
    texts = pc.if_else(array.is_valid(), column_text(array).texts, None)
    return pa.ExtensionArray.from_storage(pa.json_(), texts)


def _parquet_values(array: pa.Array) -> pa.Array:
    """Convert a column for a Parquet file.

    Dates, times and decimals keep their types. Other values are written as they are in RECORDs.
    """
    kind = array.type
    if pa.types.is_temporal(kind) or pa.types.is_decimal(kind):
        return array
    converted = json_values(array)
    return convert_leaves(converted, _null_if_empty_struct, lambda keys: keys)


def _null_if_empty_struct(values: pa.Array) -> pa.Array:
    """Replace a struct that has no selected member with nulls, since Parquet cannot store it."""
    return pa.nulls(len(values)) if pa.types.is_struct(values.type) else values
