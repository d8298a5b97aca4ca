"""Reads a copy that target-snowflake loaded, with Snowflake's own connector."""

import base64
import logging
import math
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import snowflake.connector
from cryptography.hazmat.primitives import serialization

from tap_atlassian_datalake.copy import loaders
from tap_atlassian_datalake.copy.database import Batches, Column, Database, query_seconds
from tap_atlassian_datalake.delta.batch_sizes import MAX_BATCH_ROWS
from tap_atlassian_datalake.errors import SettingsError, TableError, excerpt, keep_secret

# Snowflake gives this code both for a missing object and for one that the role may not see.
_DOES_NOT_EXIST = 2003
_SECRETS = ("password", "token", "private_key_file_pwd")
_OPTIONS = {
    # The server binds parameters, so no value is written into SQL.
    "paramstyle": "qmark",
    # Otherwise a NUMBER with a scale arrives as a double.
    "arrow_number_to_decimal": True,
    # The share may take hours to download between two queries.
    "client_session_keep_alive": True,
    # With the chunk size below, this bounds the memory that a result takes.
    "client_prefetch_threads": 1,
    # The connector would probe cloud metadata addresses, and report the imported packages.
    "platform_detection_timeout_seconds": 0.0,
    "log_imported_packages_in_telemetry": False,
}
_SESSION = {
    "CLIENT_RESULT_CHUNK_SIZE": 48,
    "PYTHON_CONNECTOR_QUERY_RESULT_FORMAT": "ARROW",
    "QUERY_TAG": "tap-atlassian-datalake",
    # These decide how the text of a key is read.
    "DATE_INPUT_FORMAT": "AUTO",
    "TIMESTAMP_INPUT_FORMAT": "AUTO",
    "TIMEZONE": "UTC",
}


class Snowflake(Database):
    """A session in one database."""

    loader = loaders.SNOWFLAKE
    _parameter_rows = "TABLE(FLATTEN(INPUT => PARSE_JSON(?))) AS parts"

    def __init__(self, given: Mapping[str, str], schema: str, timeout_seconds: float) -> None:
        """Connect with these parameters, added to the loader's unless they name an account."""
        self.schema = self.loader.schema_name(schema)
        self._timeout = timeout_seconds
        logging.getLogger("snowflake.connector").setLevel(logging.WARNING)
        try:
            login = {} if given.keys() & {"account", "connection_name"} else _loader_login()
            login |= given
            for name in _SECRETS:
                keep_secret(login.get(name, ""))
            self._connection = snowflake.connector.connect(
                **login,
                **_OPTIONS,
                login_timeout=math.ceil(timeout_seconds),
                # This bounds each statement that has no `timeout` of its own.
                network_timeout=math.ceil(timeout_seconds),
                session_parameters=dict(_SESSION),
            )
            with self._connection.cursor() as cursor:
                ((self._database,),) = cursor.execute("SELECT CURRENT_DATABASE()").fetchall()
        # A key that cannot be read or decrypted raises one of the built-in errors.
        except (snowflake.connector.Error, OSError, TypeError, ValueError) as error:
            raise SettingsError(
                f"cannot connect to the copy's database ({excerpt(str(error))}). Check `copy_url` "
                "or the TARGET_SNOWFLAKE_* variables."
            ) from None
        # Snowflake accepts a login whose database does not exist, and then uses none.
        if not self._database:
            self.close()
            raise SettingsError(
                "cannot connect to the copy's database (the session has no database). Name one in "
                "`copy_url` or TARGET_SNOWFLAKE_DATABASE, and check that the role may use it."
            )
        self.address = f"snowflake://{self._connection.account}/{self._database}"

    def columns(self, table: str) -> Mapping[str, str]:
        """Give each column's SQL type by its name. This needs no running warehouse."""
        with _reading(), self._connection.cursor() as cursor:
            try:
                described = cursor.execute(f"DESCRIBE TABLE {self._source(table)}").fetchall()
            except snowflake.connector.ProgrammingError as error:
                if error.errno == _DOES_NOT_EXIST:
                    return {}
                raise
        return {name: re.sub(" COLLATE .*", "", sql_type) for name, sql_type, *_ in described}

    def close(self) -> None:
        """End the session."""
        self._connection.close()

    def _query(self, sql: str, parameter: str | None = None) -> Batches:
        seconds = query_seconds(self._timeout, is_lookup=parameter is not None)
        with _reading(), self._connection.cursor() as cursor:
            cursor.execute(sql, None if parameter is None else [parameter], timeout=seconds)
            # Nanoseconds, the default, cannot hold a date before 1677 or after 2262.
            for chunk in cursor.fetch_arrow_batches(force_microsecond_precision=True):
                yield from chunk.to_batches(MAX_BATCH_ROWS)

    def _source(self, table: str) -> str:
        return self._quote(self._database, self.schema, table)

    def _key_part(self, position: int, column: Column) -> str:
        text = f"CAST(parts.value[{position}] AS VARCHAR)"
        # A cast to a VARCHAR that is too short is an error, where the key is simply absent.
        is_text = column.sql_type.startswith("VARCHAR")
        return text if is_text else f"CAST({text} AS {column.sql_type})"


def _loader_login() -> dict[str, Any]:
    """Translate target-snowflake's variables: Meltano hands every plugin all of .env."""

    def setting(name: str) -> str:
        return os.environ.get(f"TARGET_SNOWFLAKE_{name.upper()}", "")

    same = ("account", "user", "password", "database", "warehouse", "role")
    login: dict[str, Any] = {name: setting(name) for name in same if setting(name)}
    if token := setting("oauth_access_token"):
        login |= {"authenticator": "oauth", "token": token}
    if path := setting("private_key_path"):
        login["private_key"] = _private_key(
            Path(path).read_bytes(), setting("private_key_passphrase")
        )
    elif text := setting("private_key"):
        content = text.encode() if "-----BEGIN" in text else base64.b64decode(text)
        login["private_key"] = _private_key(content, setting("private_key_passphrase"))
    return login


def _private_key(content: bytes, passphrase: str) -> Any:
    """Load a key in either of the formats that the loader takes."""
    is_pem = b"-----BEGIN" in content
    load = serialization.load_pem_private_key if is_pem else serialization.load_der_private_key
    return load(content, passphrase.encode() or None)


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except (snowflake.connector.Error, pa.ArrowException, OSError) as error:
        raise TableError(
            f"cannot read the copy ({excerpt(str(error))}). Check that the role may read the "
            "table and use a warehouse, and try again."
        ) from None
