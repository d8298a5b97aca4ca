"""The folder that holds one stream's ledgers, on local disk or any fsspec file system."""

import logging
import os
import re
import shutil
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, cast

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

    def list_files(self) -> dict[str, list[str]]:
        """List the files of each ledger."""
        found = defaultdict(list)
        with _reported("list"):
            self._files.invalidate_cache()
            for path in self._files.find(self._root):
                ledger, _, name = path.removeprefix(f"{self._root}/").partition("/")
                found[ledger].append(name)
        return found

    def open(self, name: str) -> IO[bytes]:
        """Open a file for reading. Parquet asks for exact ranges, so nothing is read ahead."""
        return cast("IO[bytes]", self._files.open(f"{self._root}/{name}", cache_type="none"))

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


def ledger_error(action: str, error: Exception) -> OutputError:
    """Build the error for an operation that the storage refused."""
    if isinstance(error, ImportError):
        return OutputError(
            f"`ledger_path` needs a package that is not installed ({error}). "
            "For S3, install the tap with its `s3` extra."
        )
    return OutputError(
        f"cannot {action} the ledger ({type(error).__name__}: {error}). Check `ledger_path`, "
        "and the space and permissions there, then run again. Nothing is lost."
    )


@contextmanager
def _reported(action: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # noqa: BLE001 - each file system has errors of its own
        raise ledger_error(action, error) from None
