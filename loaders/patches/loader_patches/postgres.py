"""meltanolabs-target-postgres, which obeys `ssl_enable` beside a URL and logs no row."""

import logging
import sys
from collections.abc import Mapping
from typing import Any

from sqlalchemy import make_url
from sqlalchemy.exc import StatementError
from target_postgres.connector import PostgresConnector
from target_postgres.sinks import PostgresSink
from target_postgres.target import TargetPostgres

logger = logging.getLogger(__name__)

_MODES_THAT_NEED_TLS = ("require", "verify-ca", "verify-full")


class Connector(PostgresConnector):
    """The loader's connector, which by itself ignores `ssl_enable` when it has a URL."""

    def get_sqlalchemy_url(self, config: Mapping[str, Any]) -> str:
        """Return the URL. Under `ssl_enable` it gets `ssl_mode`, unless it already needs TLS."""
        url = make_url(super().get_sqlalchemy_url(config))
        if config["ssl_enable"] and url.query.get("sslmode") not in _MODES_THAT_NEED_TLS:
            url = url.update_query_dict({"sslmode": config["ssl_mode"]})
        return url.render_as_string(hide_password=False)


def main() -> None:
    """Run the loader."""
    PostgresSink.connector_class = Connector
    try:
        TargetPostgres.cli()
    except StatementError as error:
        # The traceback would quote the batch's rows, and so may the message's other lines.
        logger.error("The load failed: %s", str(error.orig).partition("\n")[0])  # noqa: TRY400
        sys.exit(1)
