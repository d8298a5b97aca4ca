"""What `copy_url` says: which kind of copy there is, and how to open it."""

import re
from collections.abc import Collection
from pathlib import Path
from urllib.parse import unquote

from tap_atlassian_datalake.copy import loaders
from tap_atlassian_datalake.copy.database import Database
from tap_atlassian_datalake.errors import SettingsError
from tap_atlassian_datalake.settings import Settings

DEFAULT_SCHEMA = "atlassian"

# Any other string is for libpq.
_LOADERS = {
    "duckdb:///": loaders.DUCKDB,
    "parquet:///": loaders.PARQUET,
    "snowflake://": loaders.SNOWFLAKE,
    "bigquery://": loaders.BIGQUERY,
}
_QUERY = r"(?:\?(?P<query>[^#]*))?"
_SNOWFLAKE = re.compile(
    r"snowflake://(?:(?P<user>[^:@/?]*)(?::(?P<password>[^@/?]*))?@)?"
    rf"(?P<account>[\w.-]*)(?:/(?P<database>[^/@?]*))?{_QUERY}"
)
# The connector has many more, which a named connection in connections.toml can set.
_SNOWFLAKE_PARAMETERS = (
    *("warehouse", "role", "host", "connection_name", "authenticator", "token"),
    *("private_key_file", "private_key_file_pwd"),
)
_BIGQUERY = re.compile(rf"bigquery://(?P<project>(?:[\w.-]+:)?[\w-]*)/?{_QUERY}")
# An example of a login would be masked like a real one.
_FORMS = (
    "a URL that starts with postgresql://, snowflake://, bigquery://, duckdb:/// or parquet:///"
)


def loader_of(settings: Settings) -> loaders.Loader:
    """Tell from the URL's scheme which target loaded the copy. This needs no driver."""
    url = _url(settings)
    return next((_LOADERS[start] for start in _LOADERS if url.startswith(start)), loaders.POSTGRES)


def load_method_of(settings: Settings) -> str | None:
    """Give the copy's load method. Unless one is set, a folder of Parquet files is appended to."""
    default = "append-only" if loader_of(settings) is loaders.PARQUET else None
    return settings.copy_load_method or default


def path_of(settings: Settings) -> Path:
    """Give the file of a duckdb:/// URL, or the folder of a parquet:/// URL."""
    return Path(_url(settings).partition(":///")[2])


def connect(
    settings: Settings, schema: str | None = None, *, timeout_seconds: float | None = None
) -> Database:
    """Open the copy for reading: the schema `copy_schema`, or another of the same database."""
    timeout = timeout_seconds or settings.request_timeout_seconds
    try:
        database = _open(settings, schema or settings.copy_schema or DEFAULT_SCHEMA, timeout)
    except ImportError as error:
        extra = loader_of(settings).extra
        raise SettingsError(
            f"the database driver `{error.name}` is not installed. "
            f"Install the tap with its `{extra}` extra: tap-atlassian-datalake[{extra}]."
        ) from None
    database.load_method = load_method_of(settings)
    return database


def _open(settings: Settings, schema: str, timeout: float) -> Database:
    """Check the URL, and only then import its reader."""
    url, loader = _url(settings), loader_of(settings)
    if loader is loaders.DUCKDB:
        from tap_atlassian_datalake.copy.readers.duckdb import DuckDB

        return DuckDB(path_of(settings), schema)
    if loader is loaders.PARQUET:
        from tap_atlassian_datalake.copy.readers.parquet import ParquetFolder

        return ParquetFolder(path_of(settings))
    if loader is loaders.SNOWFLAKE:
        parameters = _parameters(url, _SNOWFLAKE, "account/database", _SNOWFLAKE_PARAMETERS)
        from tap_atlassian_datalake.copy.readers.snowflake import Snowflake

        return Snowflake(parameters, schema, timeout)
    if loader is loaders.BIGQUERY:
        parameters = _parameters(url, _BIGQUERY, "project", ["credentials_path"])
        from tap_atlassian_datalake.copy.readers.bigquery import BigQuery

        return BigQuery(parameters, schema, timeout)
    parameters = _libpq_parameters(url)
    from tap_atlassian_datalake.copy.readers.postgres import Postgres

    return Postgres(parameters, schema, timeout)


def _url(settings: Settings) -> str:
    return (settings.copy_url or "").strip()


def _libpq_parameters(url: str) -> dict[str, str]:
    from tap_atlassian_datalake import postgres

    if not (url or postgres.has_loader_variables()):
        raise SettingsError(f"nothing says where the copy is. Set `copy_url` to {_FORMS}.")
    try:
        return postgres.parameters(url)
    except ValueError:
        raise _malformed(f"write {_FORMS}") from None


def _parameters(
    url: str, pattern: re.Pattern[str], address: str, allowed: Collection[str]
) -> dict[str, str]:
    """Give the named parts of a warehouse's URL and the parameters of its query, decoded."""
    if match := pattern.fullmatch(url):
        parts = match.groupdict(default="")
        pairs = [pair.partition("=") for pair in parts.pop("query").split("&") if pair]
        if all(name in allowed for name, _, _ in pairs):
            parts |= {name: value for name, _, value in pairs}
            return {name: unquote(value) for name, value in parts.items() if value}
    raise _malformed(
        f"write {url.partition(':')[0]}://{address}, with the schema in `copy_schema` and no "
        f"parameters but {', '.join(allowed)}"
    )


def _malformed(advice: str) -> SettingsError:
    """Refuse a URL without quoting any of it, since any part may belong to a password."""
    return SettingsError(
        "`copy_url` is not a database's URL. Percent-encode any @, /, ?, &, = or % in a password, "
        f"and {advice}."
    )
