"""Reads the files that BATCH messages list."""

import posixpath
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
from fsspec.implementations.local import LocalFileSystem
from zlib_ng.zlib_ng import crc32

from tap_atlassian_datalake.targets.errors import LoadError

FORMATS = ("arrow", "parquet")
# Arrow's file format has no checksum, so the tap puts one in the file's name.
_CHECKSUM_IN_NAME = re.compile(r"-crc32-([0-9a-f]{8})\.arrow$")


class BatchFile:
    """One file of a BATCH message. As in the SDK, a configured storage root replaces its folder."""

    def __init__(self, url: str, file_format: str, storage: Mapping[str, Any]) -> None:
        if storage.get("root"):
            url = posixpath.join(storage["root"], posixpath.basename(url))
        self._format = file_format
        self._store, self._path = fsspec.url_to_fs(url, **storage.get("params") or {})
        self.local_path = Path(self._path) if isinstance(self._store, LocalFileSystem) else None

    def read(self) -> pa.Table:
        """Return the file's rows, after checking that the file is undamaged."""
        try:
            if self.local_path:
                with pa.memory_map(self._path) as file:
                    content = file.read_buffer()
            else:
                content = pa.py_buffer(self._store.cat_file(self._path))
            return self._parse(content)
        except FileNotFoundError:
            raise LoadError(
                f"the batch file {self._path} is missing. The tap and the loader must see the same "
                "storage, and nothing else may remove files from it during a run. Run again."
            ) from None
        except (OSError, pa.ArrowException) as error:
            raise LoadError(
                f"the batch file {self._path} is damaged or unreadable ({error}). "
                "Check its storage, and run again: the tap sends its rows anew."
            ) from None

    def _parse(self, content: pa.Buffer) -> pa.Table:
        checksum = _CHECKSUM_IN_NAME.search(self._path)
        if checksum and crc32(content) != int(checksum[1], 16):
            raise pa.ArrowInvalid("its content does not match the checksum in its name")
        if self._format == "parquet":
            rows = pq.read_table(pa.BufferReader(content), page_checksum_verification=True)
        else:
            rows = pa.ipc.open_file(content).read_all()
        # The checksum shows that the values are those that the tap has already checked.
        rows.validate(full=not checksum)
        return rows
