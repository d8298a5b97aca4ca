"""Reads the config, catalog and state files, and settings from environment variables."""

import difflib
import logging
import os
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import dotenv

from tap_atlassian_datalake.errors import SettingsError, StateError
from tap_atlassian_datalake.parsing import EmptyError, parse_json, parse_saved_object
from tap_atlassian_datalake.settings import WITHHOLDING

logger = logging.getLogger(__name__)

ENV_PREFIX = "TAP_ATLASSIAN_DATALAKE_"


def read_config(sources: Sequence[str], setting_names: Iterable[str]) -> dict[str, Any]:
    """Merge the config files in order. If one source is `ENV`, variables override the files."""
    config: dict[str, Any] = {}
    for source in sources:
        if source != "ENV":
            config |= read_object("--config", source)
    if "shareCredentialsVersion" in config:
        raise SettingsError(
            "the --config file is a share's profile, not the tap's settings. "
            "Write a config file whose `profile_path` names it."
        )
    if "ENV" in sources:
        return config | read_environment(setting_names)
    # Meltano passes settings in a file, but a misspelt variable still reaches the environment.
    _report_misspelt_variables(os.environ, setting_names)
    return config


def read_environment(setting_names: Iterable[str]) -> dict[str, Any]:
    """Return the settings that the environment or a .env file holds, as text."""
    path = dotenv.find_dotenv(usecwd=True)
    try:
        variables = {**dotenv.dotenv_values(path, encoding="utf-8-sig"), **os.environ}
    except UnicodeError:
        raise SettingsError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from None
    except OSError as error:
        raise SettingsError(f"cannot read {path}: {error.strerror}. Check its owner.") from None
    names = {name: f"{ENV_PREFIX}{name.upper()}" for name in setting_names}
    _report_misspelt_variables(variables, names)
    return {name: variables[variable] for name, variable in names.items() if variable in variables}


def read_object(flag: str, path: str) -> dict[str, Any]:
    """Read the JSON object in the file that a flag names."""
    try:
        return parse_saved_object(_read(flag, path))
    except ValueError as error:
        raise SettingsError(
            f"the {flag} file {path} cannot be used: {error}. Correct it."
        ) from None


def read_state(path: str) -> Any:
    """Read a state file. An empty file, which a target may leave, counts as no state."""
    try:
        state = parse_json(_read("--state", path))
    except EmptyError:
        return {}
    except ValueError as error:
        raise StateError(
            f"the --state file {path} cannot be used: {error}. "
            "Keep only the last state that the target printed, or start again without one."
        ) from None
    match state:
        # Unwrap a STATE message or Meltano's export. Either would otherwise look like empty state.
        case {"type": "STATE", "value": inner} | {"singer_state": inner}:
            return inner
    return state


def _report_misspelt_variables(variables: Iterable[str], setting_names: Iterable[str]) -> None:
    settings = [name.upper() for name in setting_names]
    for variable in variables:
        name = variable.removeprefix(ENV_PREFIX)
        # Meltano exports its extras, such as `_select`, under the same prefix.
        if name == variable or name.startswith("_"):
            continue
        for guess in difflib.get_close_matches(name.upper(), settings, n=1, cutoff=0.8):
            # Meltano's own variables may add an object's key or an inheriting plugin's name.
            if f"_{guess}_" in f"_{name}_":
                continue
            if guess.lower() in WITHHOLDING:
                raise SettingsError(
                    f"the variable {variable} is no setting, so what it should keep back would be "
                    f"sent. Write {ENV_PREFIX}{guess}, or remove it."
                )
            logger.warning(
                "Ignoring the variable %s, which is no setting. Did you mean %s, for `%s`?",
                variable,
                ENV_PREFIX + guess,
                guess.lower(),
            )


def _read(flag: str, path: str) -> bytes:
    try:
        return sys.stdin.buffer.read() if path == "-" else Path(path).expanduser().read_bytes()
    except (OSError, RuntimeError) as error:
        # JSON given in place of a path may hold the profile.
        shown = "given as JSON text" if "{" in path else path
        reason = getattr(error, "strerror", None) or "no such home folder"
        raise SettingsError(
            f"cannot read the {flag} file {shown}: {reason}. Give the path of a JSON file."
        ) from None
