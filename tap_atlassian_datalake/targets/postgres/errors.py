"""Messages for PostgreSQL's errors, which quote no row."""

import psycopg
from sqlalchemy.exc import StatementError

from tap_atlassian_datalake.targets import errors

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
    ("22P05",): "The database's encoding lacks a character. Create it with `ENCODING 'UTF8'`.",
    ("25006",): "The server or the role is read-only. Point the loader at the primary server.",
}
# The connection failed, or the server is starting or stopping.
_UNAVAILABLE = ("08", "57P")


def explain(error: Exception) -> str | None:
    """Return an error's cause and the next step, or None if the error is not a known one."""
    cause = error.orig if isinstance(error, StatementError) else error
    if not isinstance(cause, psycopg.Error):
        if cause is error:
            return errors.explain(error)
        return f"a RECORD's values do not fit the table ({type(cause).__name__}). Check the tap."
    code, reason = cause.sqlstate or "", reason_of(cause)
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


def reason_of(error: psycopg.Error) -> str:
    """Return the first line of the server's message, as the other lines may quote a row.

    A data exception quotes its value in that line too, so only its name is returned.
    """
    if isinstance(error, psycopg.DataError):
        return type(error).__name__
    return str(error).partition("\n")[0]
