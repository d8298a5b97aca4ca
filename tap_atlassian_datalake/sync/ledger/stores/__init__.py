"""The places in which a ledger can live: a local folder, an object store, or PostgreSQL."""

import logging
import re
from collections.abc import Iterable
from typing import IO, Protocol

from fsspec import url_to_fs
from fsspec.implementations.local import LocalFileSystem

from tap_atlassian_datalake.errors import SettingsError
from tap_atlassian_datalake.sync.ledger.stores.file_systems import LocalStore, ObjectStore

# The tap's extra that installs the client for each scheme.
_EXTRAS = {
    "s3": "s3",
    **dict.fromkeys(("gs", "gcs"), "gcs"),
    **dict.fromkeys(("az", "abfs", "abfss", "azure"), "azure"),
    **dict.fromkeys(("postgres", "postgresql"), "verify"),
}
_SCHEME = re.compile(r"\s*(\w+)(?:\+\w+)?:/")
_LOGIN = re.compile(r"://[^/]*:.*@|\?")
# Their debug lines hold keys and signatures, and they log errors that they also raise.
_CLIENT_LOGGERS = ("botocore", "aiobotocore", "s3fs", "gcsfs", "google.auth", "adlfs", "azure")


class Store(Protocol):
    """Keeps files under relative paths. A file appears whole or not at all."""

    def folders(self, folder: str) -> list[str]:
        """Name the folders in a folder, which need not exist."""

    def files(self, folder: str) -> list[str]:
        """Name the files in a folder, which need not exist."""

    def open(self, path: str) -> IO[bytes]:
        """Open a file for reading, or raise FileNotFoundError. Nothing is read ahead."""

    def write(self, path: str, content: IO[bytes]) -> None:
        """Store a file durably."""

    def remove(self, folder: str, names: Iterable[str]) -> None:
        """Remove those of these files that exist, and their folder with its last file."""


def open_store(ledger_path: str, copy_url: str | None) -> Store:
    """Give the store that `ledger_path` names. A client is imported only for its own scheme."""
    scheme = match[1].lower() if (match := _SCHEME.match(ledger_path)) else ""
    if not (extra := _EXTRAS.get(scheme)):
        files, root = url_to_fs(ledger_path)
        return (LocalStore if isinstance(files, LocalFileSystem) else ObjectStore)(files, root)
    try:
        if scheme.startswith("postgres"):
            from tap_atlassian_datalake.sync.ledger.stores.postgres import open_database

            return open_database(ledger_path.strip(), (copy_url or "").strip())
        return _open_bucket(ledger_path.strip())
    except ImportError as error:
        raise SettingsError(
            f"`ledger_path` needs a package that is not installed ({error}). "
            f"Install the tap with its `{extra}` extra: tap-atlassian-datalake[{extra}]."
        ) from None


def _open_bucket(url: str) -> ObjectStore:
    # The clients would take a login for a part of the path, which their errors quote.
    if _LOGIN.search(url):
        raise SettingsError(
            "`ledger_path` holds a login or a query. Write only the bucket and the folder, and "
            "give the credentials in the store's own environment variables."
        )
    for name in _CLIENT_LOGGERS:
        logging.getLogger(name).setLevel(logging.CRITICAL)
    # `azure://` is how Meltano spells a state backend.
    files, root = url_to_fs(re.sub(r"^azure://", "az://", url))
    # Each part that is being uploaded is held in memory.
    return ObjectStore(files, root, max_concurrency=1)
