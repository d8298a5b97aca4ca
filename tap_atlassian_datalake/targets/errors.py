"""The failures that both loaders share, and messages for them that quote no row."""

import pyarrow as pa
from singer_sdk.exceptions import InvalidInputLine


class LoadError(Exception):
    """Rows cannot be loaded. The message names the cause and the next step."""


class NeedsRecordsError(Exception):
    """A batch must be loaded as RECORDs, and not as Arrow. The message says why."""


def explain(error: Exception) -> str | None:
    """Return an error's cause and the next step, or None if the error is not a known one."""
    if isinstance(error, LoadError):
        return str(error)
    # The messages of these two quote a value, or a whole line.
    if isinstance(error, pa.ArrowException):
        return f"a batch's values do not fit its SCHEMA ({type(error).__name__}). Check the tap."
    if isinstance(error, InvalidInputLine):
        return "a line of input is not a whole Singer message. Check the tap's log, and run again."
    return None
