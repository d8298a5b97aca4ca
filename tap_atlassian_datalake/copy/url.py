"""Opens the database that `copy_url` names."""

from pathlib import Path

from tap_atlassian_datalake.copy import libpq
from tap_atlassian_datalake.copy.database import Database
from tap_atlassian_datalake.errors import SettingsError
from tap_atlassian_datalake.settings import Settings

DEFAULT_SCHEMA = "atlassian"

_DUCKDB = "duckdb:///"
# An example of a login would be masked like a real one.
_FORMS = "a postgresql:// connection URI, or duckdb:///path/of/file.duckdb"


def connect(settings: Settings, schema: str | None = None) -> Database:
    """Open the copy for reading: the schema `copy_schema`, or another of the same database."""
    url = (settings.copy_url or "").strip()
    schema = schema or settings.copy_schema or DEFAULT_SCHEMA
    if not (url or libpq.has_loader_variables()):
        raise SettingsError(f"nothing says where the copy is. Set `copy_url` to {_FORMS}.")
    try:
        if url.startswith(_DUCKDB):
            from tap_atlassian_datalake.copy.readers.duckdb import DuckDB

            return DuckDB(Path(url.removeprefix(_DUCKDB)), schema)
        parameters = libpq.parameters(url)
        from tap_atlassian_datalake.copy.readers.postgres import Postgres

        return Postgres(parameters, schema, settings.request_timeout_seconds)
    except ValueError:
        raise SettingsError(
            "`copy_url` is not a database's URL. Percent-encode any @, /, &, = or % in a "
            f"password, and write {_FORMS}."
        ) from None
    except ModuleNotFoundError as error:
        raise SettingsError(
            f"the database driver `{error.name}` is not installed. "
            "Install the tap with its `verify` extra: tap-atlassian-datalake[verify]."
        ) from None
