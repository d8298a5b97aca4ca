"""The folder that holds one stream's ledgers, on local disk or any fsspec file system."""

import io
import logging
import os
import posixpath
import re
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from fsspec import url_to_fs
from fsspec.implementations.local import LocalFileSystem

from tap_atlassian_datalake.errors import OutputError
from tap_atlassian_datalake.sharing.protocol import short_digest


class Folder:
    """Lists, reads, writes and removes files named `<ledger>/<file>`.

    A file appears whole or not at all, and never changes.
    """

    def __init__(self, ledger_path: str, stream: str) -> None:
        # These libraries' debug lines hold keys and signatures.
        for library in ("botocore", "aiobotocore", "s3fs"):
            logging.getLogger(library).setLevel(logging.WARNING)
        with _reported("open"):
            self._files, root = url_to_fs(ledger_path)
        # A stream's name comes from the server, and must not steer the path.
        name = re.sub(r"[^a-z0-9_]", "_", stream)[:100]
        if name != stream:
            name += f"-{short_digest(stream).encode().hex()}"
        self._root = f"{root.rstrip('/')}/{name}"
        self._is_local = isinstance(self._files, LocalFileSystem)

    def list_files(self, is_wanted: Callable[[str], bool]) -> dict[str, list[str]]:
        """List the files of each ledger whose name is wanted."""
        with _reported("list"):
            self._files.invalidate_cache()
            # Not fsspec's `find`, which takes a folder that it cannot list for an empty one.
            return {
                ledger: self._list(f"{self._root}/{ledger}", "file")
                for ledger in filter(is_wanted, self._list(self._root, "directory"))
            }

    @contextmanager
    def open(self, name: str) -> Iterator["_StoredFile"]:
        """Open a file for reading. Parquet asks for exact ranges, so nothing is read ahead."""
        with _reported("read", unless=FileNotFoundError):
            file = self._files.open(f"{self._root}/{name}", cache_type="none")
        with file:
            yield _StoredFile(file)

    def write(self, name: str, content: IO[bytes]) -> None:
        """Store a file durably."""
        path = f"{self._root}/{name}"
        content.seek(0)
        with _reported("write"):
            if not self._is_local:
                with self._files.open(path, "wb", autocommit=False) as remote:
                    shutil.copyfileobj(content, remote)
                remote.commit()
                return
            partial = Path(f"{path}.partial")
            partial.parent.mkdir(parents=True, exist_ok=True)
            try:
                with partial.open("wb") as file:
                    shutil.copyfileobj(content, file)
                    file.flush()
                    os.fsync(file.fileno())
                partial.replace(path)
            finally:
                partial.unlink(missing_ok=True)

    def remove(self, ledger: str, names: Iterable[str]) -> None:
        """Remove some of a ledger's files, and its folder with the last."""
        with _reported("tidy"):
            for name in names:
                with suppress(FileNotFoundError):
                    self._files.rm_file(f"{self._root}/{ledger}/{name}")
        if self._is_local:
            with suppress(OSError):
                Path(self._root, ledger).rmdir()

    def _list(self, path: str, kind: str) -> list[str]:
        """Name the files or the directories in a folder, which need not exist."""
        try:
            listed = self._files.ls(path, detail=True)
        except FileNotFoundError:
            return []
        paths = (item["name"].rstrip("/") for item in listed if item["type"] == kind)
        return [posixpath.basename(item) for item in paths if item != path]


class _StoredFile(io.RawIOBase):
    """A file whose failed reads are reported as failures of storage, and not as bad content."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        with _reported("read", unless=FileNotFoundError):
            return self._file.read(size)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        return self._file.seek(offset, whence)


@contextmanager
def _reported(action: str, unless: type[Exception] | tuple[()] = ()) -> Iterator[None]:
    """Turn any failure of storage into an error that ends the run."""
    try:
        yield
    except unless:
        raise
    except ImportError as error:
        raise OutputError(
            f"`ledger_path` needs a package that is not installed ({error}). "
            "For S3, install the tap with its `s3` extra."
        ) from None
    except Exception as error:  # noqa: BLE001 - each file system has errors of its own
        raise OutputError(
            f"cannot {action} the ledger ({type(error).__name__}: {error}). Check `ledger_path`, "
            "and the space and permissions there, then run again. Nothing is lost."
        ) from None
