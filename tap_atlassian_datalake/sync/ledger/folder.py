"""The folder that holds one stream's ledgers, in whichever store `ledger_path` names."""

import io
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import IO

from tap_atlassian_datalake.errors import OutputError, SettingsError, excerpt
from tap_atlassian_datalake.sharing.protocol import short_digest
from tap_atlassian_datalake.sync.ledger.stores import open_store


class Folder:
    """Lists, reads, writes and removes files named `<ledger>/<file>`.

    A file appears whole or not at all, and never changes.
    """

    def __init__(self, ledger_path: str, stream: str, copy_url: str | None = None) -> None:
        with _reported("open", unless=SettingsError):
            self._store = open_store(ledger_path, copy_url)
        # A stream's name comes from the server, and must not steer the path.
        self._name = re.sub(r"[^a-z0-9_]", "_", stream)[:100]
        if self._name != stream:
            self._name += f"-{short_digest(stream).encode().hex()}"

    def list_files(self, is_wanted: Callable[[str], bool]) -> dict[str, list[str]]:
        """List the files of each ledger whose name is wanted."""
        with _reported("list"):
            ledgers = filter(is_wanted, self._store.folders(self._name))
            return {ledger: self._store.files(f"{self._name}/{ledger}") for ledger in ledgers}

    @contextmanager
    def open(self, name: str) -> Iterator["_StoredFile"]:
        """Open a file for reading."""
        with _reported("read", unless=FileNotFoundError):
            file = self._store.open(f"{self._name}/{name}")
        with file:
            yield _StoredFile(file)

    def write(self, name: str, content: IO[bytes]) -> None:
        """Store a file durably."""
        content.seek(0)
        with _reported("write"):
            self._store.write(f"{self._name}/{name}", content)

    def remove(self, ledger: str, names: Iterable[str]) -> None:
        """Remove some of a ledger's files, and its folder with the last."""
        with _reported("tidy"):
            self._store.remove(f"{self._name}/{ledger}", names)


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
    except Exception as error:  # noqa: BLE001 - each store has errors of its own
        raise OutputError(
            f"cannot {action} the ledger ({type(error).__name__}: {excerpt(str(error))}). Check "
            "`ledger_path`, and the login, space and permissions there, then run again. "
            "Nothing is lost."
        ) from None
