"""The loader's failures, and the messages that explain them."""

import psycopg
import pyarrow as pa
from sqlalchemy.exc import DBAPIError

# What to do next, by the start of the error's SQLSTATE. The first match applies. The codes are at
# https://www.postgresql.org/docs/current/errcodes-appendix.html.
_NEXT_STEPS = {
    ("42501",): (
        "Grant the loader's role that privilege, and run again. "
        "It needs CONNECT, CREATE and TEMPORARY on the database, and must own its tables."
    ),
    ("57014",): "Raise `statement_timeout` for the loader's role, or lower the tap's batch size.",
    ("55P03", "40"): "Another session was using the table. Run again when it has finished.",
    ("53",): "Give the server more of what it lacks, and run again.",
    ("54",): (
        "A key or a row is larger than PostgreSQL allows. "
        "Choose a shorter key, or deselect columns."
    ),
    ("25006",): "The server or the role is read-only. Point the loader at the primary server.",
}
# The connection failed, or the server is starting or stopping.
_UNAVAILABLE = ("08", "57P")


class LoadError(Exception):
    """A batch cannot be loaded. The message names the cause and the next step."""


def explain(error: BaseException) -> str:
    """Return an error's cause and the next step, without quoting any row."""
    cause = error.orig if isinstance(error, DBAPIError) else error
    if isinstance(cause, pa.ArrowException):
        return f"a batch's values do not fit its SCHEMA ({cause}). Check the tap."
    if not isinstance(cause, psycopg.Error):
        return str(cause)
    code, reason = cause.sqlstate or "", first_line(cause)
    # An error that the client itself detects, such as a refused connection, has no code.
    if code.startswith(_UNAVAILABLE) or (not code and isinstance(cause, psycopg.OperationalError)):
        return (
            f"PostgreSQL is not available ({reason}). "
            "Check the server and the connection settings, and run again."
        )
    next_step = next(
        (step for prefixes, step in _NEXT_STEPS.items() if code.startswith(prefixes)),
        "Correct the table or the rows, and run again.",
    )
    return f"PostgreSQL refused the load ({reason}). {next_step}"


def first_line(error: psycopg.Error) -> str:
    """Return the first line of the server's message. The other lines may quote a row."""
    return str(error).partition("\n")[0]
