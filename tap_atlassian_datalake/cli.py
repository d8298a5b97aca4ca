"""The command line: its flags, and the one place where a failure becomes an exit code."""

import logging
import signal
import traceback
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from tap_atlassian_datalake.errors import OutputError, RunError, Stopped, TapError, redact
from tap_atlassian_datalake.reports.layout import printable
from tap_atlassian_datalake.reports.report import Report
from tap_atlassian_datalake.reports.summary import log_failed_tables
from tap_atlassian_datalake.singer.output import Output
from tap_atlassian_datalake.singer.stop import SIGNAL_EXIT_BASE

logger = logging.getLogger(__name__)

REPORT_FLAGS = {
    "check": "Test the credentials, the API and storage, and say how each table is read.",
    "describe": "List each table's size and columns, and guess which hold personal data.",
    "plan": "Show what the next run would read, without downloading data.",
    "audit": "Count live rows, tombstones and repeated keys, reading only key columns.",
    "verify": "Compare the copy at `copy_url` with the share, value by value.",
    "views": "Print SQL that creates a view of each stream's live rows.",
    "dbt": "Write a dbt project for the copy into this folder.",
    "dashboard": "Write charts of the dbt project's marts to this HTML file.",
}


_HELP = """Keep an exact copy of an Atlassian Data Lake share, in any Singer target.

The tap writes Singer messages to standard output. After a run that exits 0, the target's live rows
are the share's live rows. --about lists the settings.
"""
# click leaves a paragraph unwrapped if it begins with a backspace.
_EXAMPLES = """\b
With your credentials, and a target that prints its last state:
  echo '{"profile_path": "credentials.share"}' > config.json
  tap-atlassian-datalake --config config.json | target-jsonl > state.json
  tap-atlassian-datalake --config config.json --state state.json | target-jsonl > next.json

\b
With the built-in synthetic sample:
  echo '{"demo": true}' > demo.json
  tap-atlassian-datalake --config demo.json --describe
"""


class _PrintableRecord(logging.LogRecord):
    """A log record whose control characters are escaped.

    Table names and error messages come from the server. Unescaped, they could forge a line of the
    log or send commands to a terminal.
    """

    def __init__(self, name: str, *args: Any, **kwargs: Any) -> None:
        # The SDK names a logger after each stream.
        super().__init__(name and printable(name), *args, **kwargs)

    def getMessage(self) -> str:  # noqa: N802
        """Return the escaped message. Line breaks stay only if the format string has one."""
        text = super().getMessage()
        return "\n".join(map(printable, text.split("\n") if "\n" in str(self.msg) else [text]))


def with_flags(command: click.Command) -> click.Command:
    """Add the reports' flags to the SDK's command.

    The SDK's own flags lose their callbacks, so that nothing runs until every flag is parsed.
    """
    for option in command.params:
        if option.name in {"config", "discover", "test"}:
            option.callback, option.expose_value = None, True
        elif option.name in {"catalog", "state"}:
            # Read later as bytes, so that any encoding works.
            option.type, option.metavar = click.STRING, "FILENAME"
        if option.name == "test":
            option.type = click.Choice(["all", "schema", "disabled"])
    command.help, command.epilog = _HELP, _EXAMPLES
    # click's error would quote extra arguments, which may be pieces of a profile that the shell
    # split up. `refuse_arguments` refuses them instead.
    command.context_settings["allow_extra_args"] = True
    flags = {
        **REPORT_FLAGS,
        "json": "Print the report as one JSON object.",
        "repair": "With --verify, have the next run send the wrong rows again.",
    }
    command.params += [
        click.Option([f"--{name}"], help=text, **_FLAGS_WITH_VALUES.get(name, {"is_flag": True}))
        for name, text in flags.items()
    ]
    return command


def _parse_path(name: str) -> Path:
    # `--dbt "$UNSET"` would write to the current folder, and `--dbt --json` to one named --json.
    if not name or name.startswith("-"):
        raise ValueError("give the name of a file or folder.")
    return Path(name)


_FLAGS_WITH_VALUES: dict[str, dict[str, Any]] = {
    "dbt": {"type": _parse_path, "metavar": "DIR"},
    "dashboard": {"type": _parse_path, "metavar": "FILE"},
}


def refuse_arguments() -> None:
    """Raise a usage error for arguments that belong to no flag, without quoting them."""
    if (context := click.get_current_context(silent=True)) and context.args:
        raise click.UsageError(
            "The command line has words that belong to no flag. "
            "--config, --catalog and --state each take one file's name."
        )


def chosen_report(flags: Mapping[str, Any]) -> str | None:
    """Return the name of the report that the flags ask for, and refuse conflicting flags."""
    reports = [name for name in REPORT_FLAGS if flags[name]]
    if flags["json"] and not reports:
        choices = ", ".join(f"--{name}" for name in REPORT_FLAGS)
        raise click.UsageError(f"--json needs one of {choices}.")
    if flags["repair"] and not flags["verify"]:
        raise click.UsageError("--repair needs --verify.")
    others = [
        name for name in ("about", "discover", "test") if flags[name] not in {False, "disabled"}
    ]
    if reports and len(reports + others) > 1:
        given = " and ".join(f"--{name}" for name in reports + others)
        raise click.UsageError(f"{given} cannot be combined. Give one at a time.")
    return next(iter(reports), None)


def print_report(report: Report, *, as_json: bool) -> bool:
    """Write a report to standard output, and return whether it found nothing wrong."""
    if text := report.as_json() if as_json else report.text:
        Output().write(f"{text}\n".encode(errors="backslashreplace"))
    # Log the failures too, since standard output may be piped to a file or a database.
    if failed := [row.stream for row in report.rows if row.error]:
        log_failed_tables(failed, len(report.rows))
    return report.ok


def exit_code(work: Callable[[], bool], *, report: str | None, as_json: bool) -> int:
    """Call `work`, and return the exit code for its outcome.

    An error or signal that ends the work is logged once. With `--json` it is also printed.
    """
    logging.setLogRecordFactory(_PrintableRecord)
    subject = f"--{report}" if report else "The run"
    code, level, trace = 1, logging.ERROR, ""
    try:
        return 0 if work() else 1
    except (Stopped, KeyboardInterrupt, SystemExit) as stop:
        # Until the tap installs its own handlers, the SDK's handler calls `sys.exit(0)`.
        implied_signal = signal.SIGTERM if isinstance(stop, SystemExit) else signal.SIGINT
        number = signal.Signals(getattr(stop, "signal_number", implied_signal))
        code, level = SIGNAL_EXIT_BASE + number, logging.WARNING
        message = f"Stopped by {number.name}."
        message += "" if report else " The next run goes on from the saved state."
    except TapError as error:
        stream = error.stream if isinstance(error, RunError) else None
        message = f"{subject} failed{f' at {stream}' if stream else ''}: {error}"
    except Exception:  # noqa: BLE001 - a raw traceback could hold a signed link
        trace = redact(traceback.format_exc())
        message = f"{subject} failed on a fault in the tap. Please report it."
    if trace:
        logger.log(level, "%s\n%s", message, trace)
        message += f"\n{trace}"
    else:
        logger.log(level, "%s", message)
    with suppress(OutputError):
        print_report(Report(error=message), as_json=as_json)
    return code
