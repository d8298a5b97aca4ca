"""target-postgres's connector, with its faults mended."""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, cast

import psycopg
import sqlalchemy as sa
from sqlalchemy.schema import CreateColumn
from sqlalchemy.types import TypeEngine
from target_postgres.connector import PostgresConnector
from target_postgres.driver import PSYCOPG3

_MODES_THAT_NEED_TLS = ("require", "verify-ca", "verify-full")


class CopyConnector(PostgresConnector):
    """target-postgres's connector, which always uses psycopg 3, for that driver's COPY."""

    def get_sqlalchemy_url(self, config: Mapping[str, Any]) -> str:
        """Return the configured URL, with psycopg 3 as its driver and the TLS settings applied."""
        url = sa.make_url(super().get_sqlalchemy_url(config)).set(drivername=PSYCOPG3)
        # target-postgres ignores the TLS settings when `sqlalchemy_url` is set.
        query = {**self.get_sqlalchemy_query(config), **url.query}
        if config["ssl_enable"] and query["sslmode"] not in _MODES_THAT_NEED_TLS:
            query["sslmode"] = config["ssl_mode"]
        # Arrow's text is UTF-8, whatever the database's is. From a SQL_ASCII database, psycopg
        # would otherwise return names as bytes.
        query["client_encoding"] = "utf8"
        return url.set(query=query).render_as_string(hide_password=False)

    def get_column_add_ddl(  # type: ignore[override]
        self, table_name: str, schema_name: str, column_name: str, column_type: TypeEngine[Any]
    ) -> sa.DDL:
        """Return the statement that adds a column. target-postgres's fails on some names."""
        table = self._engine.dialect.identifier_preparer.format_table(
            sa.table(table_name, schema=schema_name)
        )
        column = CreateColumn(sa.Column(column_name, column_type)).compile(self._engine)
        # A DDL's text is formatted with `%`, and then has its `%` doubled for the driver.
        return sa.DDL(f"ALTER TABLE {table} ADD COLUMN {column}")  # type: ignore[no-untyped-call]

    def filepath_or_certificate(self, value: str, *args: Any, **options: Any) -> str:
        """Return the path of a certificate or a key, which is saved first if it is given as text.

        target-postgres takes any missing path for a certificate's text, even its own default.
        `ssl_mode: require` with no authority would then fail on that "certificate".
        """
        if "-----BEGIN" in value:
            return super().filepath_or_certificate(value, *args, **options)
        return str(Path(value).expanduser())

    @contextmanager
    def connect(self) -> Iterator[psycopg.Connection]:
        """Borrow a connection from the pool, which has the TLS and SSH settings."""
        with closing(self._engine.raw_connection()) as pooled:
            try:
                yield cast("psycopg.Connection", pooled.driver_connection)
            except BaseException:
                # The pool would try to reset a connection that may be gone, and log a traceback.
                pooled.invalidate()
                raise
