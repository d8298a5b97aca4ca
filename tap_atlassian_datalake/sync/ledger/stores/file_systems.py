"""Keeps a ledger's files in a local folder, or in an object store that fsspec reaches."""

import os
import posixpath
import shutil
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from fsspec import AbstractFileSystem

from tap_atlassian_datalake.permissions import file_mode, make_folder


class _FileSystemStore:
    """What is the same for every fsspec file system."""

    def __init__(self, file_system: AbstractFileSystem, root: str) -> None:
        self._file_system, self._root = file_system, root.rstrip("/")

    def folders(self, folder: str) -> list[str]:
        """Name the folders in a folder, which need not exist."""
        return self._list(folder, "directory")

    def files(self, folder: str) -> list[str]:
        """Name the files in a folder, which need not exist."""
        return self._list(folder, "file")

    def open(self, path: str) -> IO[bytes]:
        """Open a file for reading. Parquet asks for exact ranges, so nothing is read ahead."""
        file: IO[bytes] = self._file_system.open(f"{self._root}/{path}", cache_type="none")
        return file

    def remove(self, folder: str, names: Iterable[str]) -> None:
        """Remove those of these files that exist."""
        for name in names:
            with suppress(FileNotFoundError):
                self._file_system.rm_file(f"{self._root}/{folder}/{name}")

    def _list(self, folder: str, kind: str) -> list[str]:
        path = f"{self._root}/{folder}"
        self._file_system.invalidate_cache(path)
        try:
            # Not fsspec's `find`, which takes a folder that it cannot list for an empty one.
            listed = self._file_system.ls(path, detail=True)
        except FileNotFoundError:
            return []
        paths = (item["name"].rstrip("/") for item in listed if item["type"] == kind)
        # A store may list the folder itself, or what merely starts with its name.
        return [name for parent, name in map(posixpath.split, paths) if parent == path]


class LocalStore(_FileSystemStore):
    """A folder on this machine. Only its owner may read what is written, as it holds keys."""

    def write(self, path: str, content: IO[bytes]) -> None:
        """Write a file under another name, flush it to disk, and rename it."""
        final, partial = Path(self._root, path), Path(self._root, f"{path}.partial")
        make_folder(final.parent)
        try:
            partial.touch(0o600)
            partial.chmod(file_mode(final.parent))
            with partial.open("wb") as file:
                shutil.copyfileobj(content, file)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(final)
        finally:
            partial.unlink(missing_ok=True)

    def remove(self, folder: str, names: Iterable[str]) -> None:
        """Remove those of these files that exist, and their folder with its last file."""
        super().remove(folder, names)
        with suppress(OSError):
            Path(self._root, folder).rmdir()


class ObjectStore(_FileSystemStore):
    """A folder in a bucket."""

    def __init__(self, file_system: AbstractFileSystem, root: str, **upload_options: Any) -> None:
        super().__init__(file_system, root)
        self._upload_options = upload_options

    def write(self, path: str, content: IO[bytes]) -> None:
        """Upload a file with one call. Through an open file, adlfs would commit a part of it."""
        with tempfile.TemporaryDirectory() as folder:
            local = Path(folder, "upload")
            with local.open("wb") as file:
                shutil.copyfileobj(content, file)
            self._file_system.put_file(str(local), f"{self._root}/{path}", **self._upload_options)
