"""Shortens Meltano's log in this project to progress, the tap's summary, warnings and errors.

Choosing a level or a format, as with `meltano --log-level=info run`, gives Meltano's usual log,
metrics included. That is why this is code: when a logging.yaml exists, Meltano ignores both
settings, so the handler has to read them itself.
"""

import logging
import logging.config
import re
from typing import Any

from meltano.core.logging.utils import default_config, parse_log_level
from meltano.core.project import Project
from meltano.core.settings_store import SettingValueStore

# INFO cannot be hidden as a whole, because a plugin's plain text reaches Meltano at that level,
# even if it is a traceback. So only the loggers and lines listed here are hidden.
ROUTINE_LOGGERS = (
    "meltano.cli.run",
    "meltano.core.block",
    "meltano.core.logging",
    "meltano.core.plugin.singer",
    "meltano.core.state",
)
ROUTINE_LINES = re.compile(
    # The Singer SDK's
    r"METRIC|Beginning sync of |Skipping parse of env var|\S+ v\S+, Meltano SDK v"
    # target-duckdb's
    r"|(Schema|Table) '.*' (does not exist\. Creating|exists$)"
    r"|Loading \d+ rows into |Deleting rows from |DELETE \d+$"
)


def handler() -> logging.Handler:
    """Build the console's handler, and set the level that Meltano passes on to its plugins."""
    console = logging.StreamHandler()
    # With --log-config, Meltano sets up logging once before it looks for the project, and again
    # afterwards. Looking for the project here would be too early for --cwd and --env-file.
    if (project := Project._default) is None:  # noqa: SLF001
        console.setFormatter(_usual_formatter("info", "colored"))
        return console

    level, level_source = project.settings.get_with_source("cli.log_level")
    style, style_source = project.settings.get_with_source("cli.log_format")
    logging.root.setLevel(parse_log_level(level))
    usual = _usual_formatter(level, style)
    if level_source is style_source is SettingValueStore.DEFAULT:
        console.addFilter(_is_worth_showing)
        console.setFormatter(_ShortFormatter(usual))
    else:
        console.setFormatter(usual)
    return console


def _usual_formatter(level: str, style: str) -> logging.Formatter:
    """Return the formatter that Meltano would use with no logging.yaml."""
    config = default_config(level, log_format=style)
    return logging.config.DictConfigurator(config).configure_formatter(config["formatters"][style])


class _ShortFormatter(logging.Formatter):
    """Writes INFO as a time and a message. Other levels keep Meltano's usual format."""

    def __init__(self, usual: logging.Formatter) -> None:
        super().__init__()
        self._usual = usual

    def format(self, record: logging.LogRecord) -> str:
        if record.levelno != logging.INFO:
            return self._usual.format(record)
        return f"{self.formatTime(record, '%H:%M:%S')} {_fields(record)['event']}"


def _is_worth_showing(record: logging.LogRecord) -> bool:
    # `meltano run --dry-run` lowers the level by itself.
    if record.levelno > logging.INFO or logging.root.isEnabledFor(logging.DEBUG):
        return True
    fields = _fields(record)
    is_loaders_info = ".loaders." in record.name and "plugin_logger" in fields
    return not (
        is_loaders_info
        or record.name.startswith(ROUTINE_LOGGERS)
        or ROUTINE_LINES.match(str(fields["event"]))
    )


def _fields(record: logging.LogRecord) -> dict[str, Any]:
    """Return a record's fields. structlog's messages are dictionaries, and others' are text."""
    return record.msg if isinstance(record.msg, dict) else {"event": record.getMessage()}
