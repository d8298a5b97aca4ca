"""The settings: what the tap declares, and the checked values that a run uses."""

import difflib
import logging
import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any, NamedTuple

import jsonschema
import platformdirs
from jsonschema.exceptions import best_match

from tap_atlassian_datalake import atlassian
from tap_atlassian_datalake.errors import SettingsError, excerpt, quoted
from tap_atlassian_datalake.parsing import parse_json, parse_timestamp

logger = logging.getLogger(__name__)

# The values of `target_load_method` under which the target may keep only the rows of one run.
_MAY_OVERWRITE = ("overwrite", "unknown")
_SOURCES = ("profile_path", "profile", "demo")
# Errors never show these settings' values, which may hold a pasted profile, a password or a key.
_NEVER_QUOTED = {*_SOURCES, "copy_url", "ledger_path", "batch_config", "stream_map_config"}
# These keep data back, so a misspelt name for one must stop the run.
WITHHOLDING = ("masks", "stream_maps", "workspace_ids", "shares", "schemas")
_LONGEST_SPAN = timedelta(days=3_000_000)


def _setting(kind: str, title: str, description: str, **rules: Any) -> dict[str, Any]:
    return {"type": [kind, "null"], "title": title, "description": description, **rules}


def _string_list_setting(title: str, description: str) -> dict[str, Any]:
    return _setting("array", title, description, items={"type": "string"})


_BATCH_CONFIG = {
    "encoding": {
        "type": "object",
        "title": "Batch encoding",
        "required": ["format"],
        "additionalProperties": False,
        "properties": {
            "format": _setting(
                "string",
                "Batch format",
                "Format of batch files.",
                enum=["arrow", "jsonl", "parquet"],
            ),
            "compression": _setting(
                "string",
                "Batch compression",
                "Compression of batch files.",
                enum=["gzip", "none", None],
            ),
        },
    },
    "storage": {
        "type": "object",
        "title": "Batch storage",
        "required": ["root"],
        "additionalProperties": False,
        "properties": {
            "root": {
                "type": "string",
                "minLength": 1,
                "title": "Batch root",
                "description": "Folder, `file://` or `s3://` URL that receives batch files.",
            },
            "prefix": _setting("string", "Batch prefix", "Start of each batch file's name."),
            "params": _setting(
                "object",
                "Batch storage options",
                "Options for the storage's fsspec file system.",
                secret=True,
                writeOnly=True,
            ),
        },
    },
    "batch_size": _setting("integer", "Batch size", "Most rows in one batch file.", minimum=1),
}

PROPERTIES: dict[str, dict[str, Any]] = {
    "profile_path": _setting(
        "string", "Profile path", "Path of the share's `credentials.share` file."
    ),
    "profile": {
        "type": ["string", "object", "null"],
        "title": "Profile",
        "description": "Content of the `credentials.share` file, in place of `profile_path`.",
        "secret": True,
        "writeOnly": True,
    },
    "demo": _setting("boolean", "Demo", "Read the built-in synthetic sample share.", default=False),
    "shares": _string_list_setting("Shares", "Read only these shares. Case does not matter."),
    "schemas": _string_list_setting("Schemas", "Read only these schemas. Case does not matter."),
    "stream_naming": _setting(
        "string",
        "Stream naming",
        "Which parts of a table's full name make its stream's name, joined by `__`.",
        enum=["table", "schema_table", "share_schema_table"],
        default="table",
    ),
    "start_date": _setting(
        "string",
        "Start date",
        "Leave out rows refreshed before this date or timestamp (UTC unless it has a zone). "
        "Incremental streams only.",
        format="date-time",
    ),
    "lookback_minutes": _setting(
        "integer",
        "Lookback minutes",
        "How far behind the bookmark to look for rows that were committed late.",
        minimum=0,
        default=360,
    ),
    "max_sync_gap_days": _setting(
        "number",
        "Maximum sync gap in days",
        "Read a table whole after a longer gap between syncs, as its tombstones may be gone.",
        exclusiveMinimum=0,
        default=30,
    ),
    "full_resync_days": _setting(
        "number",
        "Full resync days",
        "How often to check each table's whole list of files, or 0 for every run. The default is "
        "0 with a ledger, and 7 with none.",
        minimum=0,
    ),
    "resend_days": _setting(
        "number",
        "Resend days",
        "Send every row this often, whatever the ledger says.",
        exclusiveMinimum=0,
    ),
    "workspace_ids": _string_list_setting(
        "Workspace IDs", "Keep only these sites, in tables that have `workspace_id`."
    ),
    "masks": _setting(
        "object",
        "Masks",
        "What to do to the columns that each `table.column` pattern matches: `sha256`, "
        "`redact_emails`, `erase` or `quote_formulas`.",
    ),
    "emit_activate_version_messages": _setting(
        "boolean",
        "Emit ACTIVATE_VERSION messages",
        "Turn on for target-postgres, which then removes deleted rows instead of marking them.",
    ),
    "on_type_change": _setting(
        "string",
        "On type change",
        "What to do when a column's type differs from the one that the target was sent.",
        enum=["fail", "warn"],
        default="fail",
    ),
    "ledger_path": _setting(
        "string",
        "Ledger path",
        "Where to remember the keys sent: a folder, or an `s3://`, `gs://`, `az://` or "
        "`postgresql://` URL. `postgresql://` alone is the copy's database. The default is in the "
        "user's state folder.",
        secret=True,
        writeOnly=True,
    ),
    "ledger_ignores": _setting(
        "array",
        "Ledger ignores",
        "Columns whose change alone sends nothing.",
        items={"type": "string"},
        default=list(atlassian.BOOKKEEPING_COLUMNS),
    ),
    "worker_count": _setting(
        "integer",
        "Worker count",
        "How many jobs share the rows of each table, by a hash of the key.",
        minimum=1,
        maximum=1024,
    ),
    "worker_index": _setting(
        "integer", "Worker index", "Which of those jobs this one is, from 0.", minimum=0
    ),
    "max_removal_percent": _setting(
        "number",
        "Maximum removal in percent",
        "Fail a table before a read removes more than this share of its live rows. By default a "
        "read fails if over half of them, and over 1,000, would go with no tombstone.",
        minimum=0,
        maximum=100,
    ),
    "skip_unchanged_full_tables": _setting(
        "boolean",
        "Skip unchanged full tables",
        "Send nothing for a full-table stream whose table has not changed since its last read.",
        default=False,
    ),
    "target_load_method": _setting(
        "string",
        "Target load method",
        "How the target loads rows. With `upsert` or `append-only`, even full-table streams send "
        "only changes. With `overwrite` or `unknown`, every run sends every live row.",
        enum=["upsert", "append-only", "overwrite", "unknown", None],
    ),
    "on_duplicate_key": _setting(
        "string",
        "On duplicate key",
        "What to do when different rows share a key and neither is newer.",
        enum=["fail", "warn"],
        default="fail",
    ),
    "request_timeout_seconds": _setting(
        "number",
        "Request timeout in seconds",
        "How long any request may wait for the API or storage to answer.",
        exclusiveMinimum=0,
        maximum=86_400,
        default=320,
    ),
    "max_retries": _setting(
        "integer", "Maximum retries", "Retries in a row without progress.", minimum=0, default=5
    ),
    "max_parallel_downloads": _setting(
        "integer",
        "Maximum parallel downloads",
        "How many files to download at once.",
        minimum=1,
        maximum=256,
        default=8,
    ),
    "run_log": _setting(
        "boolean",
        "Run log",
        "Add the stream `sync_runs`, with a row for each stream in each run.",
        default=False,
    ),
    "summary_path": _setting(
        "string", "Summary path", "A file to which each run writes its outcome as JSON."
    ),
    "check_copy": _setting(
        "boolean",
        "Check copy",
        "Before each run, look up a sample of rows in the copy, and mend it if any are lost.",
        default=False,
    ),
    "copy_url": _setting(
        "string",
        "Copy URL",
        "The copy's address in PostgreSQL, DuckDB, Snowflake, BigQuery or a Parquet folder.",
        secret=True,
        writeOnly=True,
    ),
    "copy_schema": _setting("string", "Copy schema", "The database schema that holds the copy."),
    "batch_config": _setting(
        "object",
        "Batch configuration",
        "Write rows to files and send BATCH messages in place of RECORDs.",
        properties=_BATCH_CONFIG,
        required=["encoding", "storage"],
        additionalProperties=False,
    ),
}


class Worker(NamedTuple):
    """Which of the jobs that share a table's rows this is. A job that runs alone is 0 of 1."""

    number: int = 0
    of: int = 1

    @property
    def is_alone(self) -> bool:
        """Whether it sends every key."""
        return self.of == 1


@dataclass(frozen=True)
class Settings:
    """The values that a run uses, with defaults filled in."""

    profile_path: str | None = field(repr=False)
    profile: str | Mapping[str, Any] | None = field(repr=False)
    demo: bool
    shares: tuple[str, ...]
    schemas: tuple[str, ...]
    stream_naming: str
    start_date: datetime | None
    lookback: timedelta
    max_sync_gap: timedelta
    full_resync: timedelta | None
    resend: timedelta | None
    workspace_ids: tuple[str, ...]
    # None if it is not set. That means off, after one last activation for a job that relied on it.
    emit_activate_version_messages: bool | None
    on_type_change: str
    ledger_path: str | None = field(repr=False)
    ledger_ignores: tuple[str, ...]
    worker: Worker
    max_removal_percent: float | None
    skip_unchanged_full_tables: bool
    target_load_method: str | None
    on_duplicate_key: str
    request_timeout_seconds: float
    max_retries: int
    max_parallel_downloads: int
    run_log: bool
    summary_path: str | None
    check_copy: bool
    copy_url: str | None = field(repr=False)
    copy_schema: str | None

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> "Settings":
        """Build the settings from a config that `checked_config` has returned."""
        values: dict[str, Any] = {name: rules.get("default") for name, rules in PROPERTIES.items()}
        values |= config
        _require_one_source(values)
        worker = _worker(values)
        if not worker.is_alone:
            # One worker's activation could remove a row while another's loader is updating it.
            values["emit_activate_version_messages"] = False
        if values["target_load_method"] == "overwrite":
            # The target keeps nothing from one run to the next, so there is nothing to track.
            values |= {
                "ledger_path": None,
                "emit_activate_version_messages": False,
                "check_copy": False,
            }
        elif values["emit_activate_version_messages"]:
            # Only a target that upserts can use activation.
            values["target_load_method"] = values["target_load_method"] or "upsert"
        else:
            values["ledger_path"] = values["ledger_path"] or default_ledger_path(
                demo=values["demo"]
            )
        resync_days, resend_days = values["full_resync_days"], values["resend_days"]
        day = timedelta(days=1)
        return cls(
            profile_path=values["profile_path"],
            profile=values["profile"],
            demo=values["demo"],
            shares=_trimmed(values["shares"]),
            schemas=_trimmed(values["schemas"]),
            stream_naming=values["stream_naming"],
            start_date=_start_date(values["start_date"]),
            lookback=_capped_timedelta(values["lookback_minutes"], timedelta(minutes=1)),
            max_sync_gap=_capped_timedelta(values["max_sync_gap_days"], day),
            full_resync=None if resync_days is None else _capped_timedelta(resync_days, day),
            resend=None if resend_days is None else _capped_timedelta(resend_days, day),
            workspace_ids=tuple(sorted(set(_trimmed(values["workspace_ids"])))),
            emit_activate_version_messages=values["emit_activate_version_messages"],
            on_type_change=values["on_type_change"],
            ledger_path=values["ledger_path"],
            ledger_ignores=tuple(
                sorted({name.lower() for name in _trimmed(values["ledger_ignores"])})
            ),
            worker=worker,
            max_removal_percent=values["max_removal_percent"],
            skip_unchanged_full_tables=values["skip_unchanged_full_tables"],
            target_load_method=values["target_load_method"],
            on_duplicate_key=values["on_duplicate_key"],
            request_timeout_seconds=values["request_timeout_seconds"],
            max_retries=int(values["max_retries"]),
            max_parallel_downloads=int(values["max_parallel_downloads"]),
            run_log=values["run_log"],
            summary_path=values["summary_path"],
            check_copy=values["check_copy"],
            copy_url=values["copy_url"],
            copy_schema=values["copy_schema"],
        )

    def warn_of_risky_values(self, now: datetime) -> None:
        """Log a warning for each value that is valid, but unlikely to do what was meant."""
        if self.max_sync_gap > timedelta(days=atlassian.TOMBSTONE_DAYS):
            logger.warning(
                "`max_sync_gap_days` is too long: tombstones last %d days, so a longer gap "
                "between syncs would miss deletes. Lower it.",
                atlassian.TOMBSTONE_DAYS,
            )
        if self.target_load_method == "unknown":
            logger.warning(
                "`target_load_method` is `unknown`, so every run sends every row. To send only "
                "changes, set it to `upsert` if the target replaces rows by their key, or to "
                "`append-only`. If the target replaces whole tables, set it to `overwrite`."
            )
        if self.start_date and self.start_date > now:
            logger.warning(
                "`start_date` is in the future (%s), so incremental streams will send no row "
                "until then. Correct it.",
                self.start_date.isoformat(),
            )

    @property
    def target_overwrites(self) -> bool:
        """Whether the target replaces a table with the rows of each run."""
        return self.target_load_method == "overwrite"

    @property
    def target_may_overwrite(self) -> bool:
        """Whether every run must send every live row, as the target may keep no others."""
        return self.target_load_method in _MAY_OVERWRITE

    @property
    def copy_load_method(self) -> str | None:
        """The load method by which the copy's live rows are told from its other rows."""
        # Taking each key's newest row is also right for a table that has one row for each key.
        return "append-only" if self.target_load_method == "unknown" else self.target_load_method

    @property
    def copy_bills_by_column(self) -> bool:
        """Whether a lookup in the copy is billed for the whole of each column that it selects."""
        return (self.copy_url or "").strip().lower().startswith("bigquery://")

    @property
    def max_parallel_api_calls(self) -> int:
        """How many API calls may run at once.

        This is twice the number of downloads, since the calls are light and each table needs two.
        """
        return 1 if self.max_parallel_downloads == 1 else 2 * self.max_parallel_downloads


def default_ledger_path(*, demo: bool) -> str:
    """Return the ledger's folder for a job that names none. The sample has one of its own."""
    folder = platformdirs.user_state_path("tap-atlassian-datalake", appauthor=False)
    return str(folder / ("demo-ledger" if demo else "ledger"))


def checked_config(config: Mapping[str, Any], schema: Mapping[str, Any]) -> dict[str, Any]:
    """Validate a config, dropping unset values and converting text to each setting's type.

    The SDK can validate a config too, but its errors quote the value even if it is a secret.
    """
    declared = schema["properties"]
    checked = {}
    for name, value in config.items():
        if name == "tombstone_activation" and str(value).strip().lower() == "current":
            raise SettingsError(
                "`tombstone_activation` is gone, and the tap activates version 1 after tombstones, "
                "on which some targets remove live rows. Remove the setting. Unless the target is "
                "target-postgres, remove `emit_activate_version_messages` too."
            )
        if name not in declared:
            _report_unknown(name, list(declared))
        elif name != "profile" and "shareCredentialsVersion" in str(value):
            raise SettingsError(f"`{name}` holds a profile's content. Move it to `profile`.")
        elif not _is_unset(value := _coerce(value, declared[name])):
            checked[name] = value
    errors = jsonschema.Draft7Validator(_without_null_subschemas(schema)).iter_errors(checked)
    if problems := [_describe_error(best_match([error])) for error in errors]:
        raise SettingsError(f"{'; '.join(problems)}. Correct the settings; --about lists them.")
    return checked


def _without_null_subschemas(schema: Any) -> Any:
    """Return a schema without the bare word "null" in any `anyOf`.

    The SDK's schema for `__else__` has that word where a schema belongs, which crashes validators.
    """
    if not isinstance(schema, dict):
        return schema
    return {
        name: [_without_null_subschemas(option) for option in value if option != "null"]
        if name == "anyOf"
        else _without_null_subschemas(value)
        for name, value in schema.items()
    }


def _report_unknown(name: str, declared: list[str]) -> None:
    guesses = difflib.get_close_matches(name.lower(), declared, n=1)
    if guesses and guesses[0] in WITHHOLDING:
        raise SettingsError(
            f"{quoted(name)} is no setting, so what it should keep back would be sent. "
            f"Write `{guesses[0]}`, or remove it."
        )
    advice = f" Did you mean `{guesses[0]}`?" if guesses else ""
    logger.warning("Ignoring the unknown setting %s.%s", quoted(name), advice)


def _is_unset(value: Any) -> bool:
    return not value.strip() if isinstance(value, str) else value in (None, {})


def _coerce(value: Any, rules: Mapping[str, Any]) -> Any:
    """Convert text to the type or the choice that a setting takes, or return the value as it is.

    A value arrives as text from an environment variable, or when a config file has it in quotes.
    """
    kinds = rules["type"]
    if isinstance(value, str) and (choice := value.strip().lower()) in rules.get("enum", ()):
        return choice
    if isinstance(value, str) and "string" not in kinds and (text := value.strip()):
        if "boolean" in kinds:
            spellings = {"true": True, "1": True, "yes": True, "on": True}
            spellings |= {"false": False, "0": False, "no": False, "off": False}
            return spellings.get(text.lower(), value)
        if "array" in kinds and not text.startswith("["):
            return [part.strip() for part in text.split(",") if part.strip()] or value
        with suppress(ValueError):
            value = parse_json(text)
    if isinstance(value, Decimal):
        value = float(value)
    # NaN would pass every bound in the schema. As text it fails the type.
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def _describe_error(error: jsonschema.ValidationError) -> str:
    """Describe a validation error, without quoting a value that may be secret."""
    name = ".".join(map(str, error.absolute_path))
    quotes_value = error.validator not in {"required", "additionalProperties"}
    if quotes_value and error.absolute_path[0] in _NEVER_QUOTED:
        return f"`{name}` must have {error.validator} {error.validator_value}"
    messages = (excerpt(cause.message) for cause in error.context or [error])
    return f"`{name}`: {', or '.join(messages)}"


def _require_one_source(values: Mapping[str, Any]) -> None:
    given = [f"`{name}`" for name in _SOURCES if values[name]]
    if len(given) != 1:
        found = f"{' and '.join(given)} are set together" if given else "no share is configured"
        raise SettingsError(f"{found}. Set exactly one of `profile_path`, `profile` and `demo`.")


def _worker(values: Mapping[str, Any]) -> Worker:
    count, index = values["worker_count"], values["worker_index"]
    if count is None and index is not None:
        raise SettingsError("`worker_index` is set without `worker_count`. Set both, or neither.")
    worker = Worker(int(index or 0), int(count or 1))
    if worker.number >= worker.of or (index is None and not worker.is_alone):
        raise SettingsError(
            f"`worker_count` is {worker.of}, so set `worker_index` to a number from 0 to "
            f"{worker.of - 1}."
        )
    if not worker.is_alone and values["target_load_method"] in _MAY_OVERWRITE:
        raise SettingsError(
            "workers cannot load a target that may overwrite its tables, as each would replace the "
            "others' rows. Remove `worker_count`, or change `target_load_method`."
        )
    return worker


def _trimmed(names: list[str] | None) -> tuple[str, ...]:
    return tuple(name.strip() for name in names or ())


def _start_date(text: str | None) -> datetime | None:
    try:
        return None if text is None else parse_timestamp(text)
    except ValueError as error:
        raise SettingsError(
            f"`start_date` is {quoted(text)}: {error}. Write 2025-01-31 or 2025-01-31T09:00:00Z."
        ) from None


def _capped_timedelta(count: float, unit: timedelta) -> timedelta:
    return unit * min(count, _LONGEST_SPAN / unit)
