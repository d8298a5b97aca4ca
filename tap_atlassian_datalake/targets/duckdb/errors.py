"""Messages for DuckDB's errors, which quote no row."""

import duckdb

from tap_atlassian_datalake.targets import errors

# What to do next, by a phrase in DuckDB's message. These errors have no codes.
_NEXT_STEPS = {
    ("lock on file", "being used by another process"): (
        "Close the program that has the file open, and run again."
    ),
    ("No space left", "File too large", "quota exceeded", "not enough space"): (
        "Free some space on the file's disk, and run again."
    ),
    ("Out of Memory", "could not allocate", "failed to pin"): (
        "Raise the loader's `memory_limit`, and run again."
    ),
}
# Their messages quote a value.
_ABOUT_A_VALUE = (duckdb.DataError, duckdb.IntegrityError, duckdb.InvalidInputException)


def explain(error: Exception) -> str | None:
    """Return an error's cause and the next step, or None if the error is not a known one."""
    if not isinstance(error, duckdb.Error):
        return errors.explain(error)
    if isinstance(error, _ABOUT_A_VALUE):
        return (
            f"DuckDB refused a value ({type(error).__name__}). "
            "Correct the table or the rows, and run again."
        )
    reason = str(error).partition("\n")[0]
    next_step = next(
        (step for phrases, step in _NEXT_STEPS.items() if any(p in reason for p in phrases)),
        "Check `path` and the file, and run again.",
    )
    return f"DuckDB cannot write the copy ({reason}). {next_step}"
