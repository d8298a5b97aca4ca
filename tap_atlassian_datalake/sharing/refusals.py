"""Turns a server's refusal into an error: one to retry, or one that says what to do."""

from http import HTTPStatus

from tap_atlassian_datalake.errors import TableError, TransientError

TRANSIENT_STATUSES = {HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS, *range(500, 1000)}
CHECK_TABLE = "Check that the table is still shared, or deselect it."
DIRECTORY_ONLY = (
    "The table is shared by directory access only (`accessModes` is `dir`), and the tap reads "
    "signed links. Ask the share's provider to allow `url` access, or deselect the table."
)


def refusal(
    message: str, status: int, next_step: str = CHECK_TABLE, retry_after: float = 0
) -> TableError:
    """Return the error for an HTTP status, of a reply or of its end-of-stream action."""
    if "RESOURCE_LIMIT_EXCEEDED" in message and status != HTTPStatus.TOO_MANY_REQUESTS:
        return TableError(
            f"{message} The table has more files, or a longer log, than the server will list. "
            "Ask the share's provider to OPTIMIZE and VACUUM it, and deselect it until then."
        )
    if status in TRANSIENT_STATUSES:
        return TransientError(message, retry_after)
    return TableError(f"{message} {next_step}")
