"""Reads the config, catalog and state files, and settings from environment variables."""

import difflib
import io
import logging
import os
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import dotenv

from tap_atlassian_datalake.errors import SettingsError, StateError
from tap_atlassian_datalake.parsing import parse_json, parse_saved_object, saved_text

logger = logging.getLogger(__name__)

T = TypeVar("T")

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
    _warn_of_misspelt_variables(os.environ, setting_names)
    return config


def read_environment(setting_names: Iterable[str]) -> dict[str, Any]:
    """Return the settings that the environment or a .env file holds, as text."""
    path = dotenv.find_dotenv(usecwd=True)
    # python-dotenv cannot detect UTF-16, which is what PowerShell's `>` writes.
    text = _parse_file("environment", path, saved_text) if path else ""
    variables = {**dotenv.dotenv_values(stream=io.StringIO(text, newline=None)), **os.environ}
    names = {name: f"{ENV_PREFIX}{name.upper()}" for name in setting_names}
    _warn_of_misspelt_variables(variables, names)
    return {name: variables[variable] for name, variable in names.items() if variable in variables}


def read_object(flag: str, path: str) -> dict[str, Any]:
    """Read the JSON object in the file that a flag names."""
    return _parse_file(flag, path, parse_saved_object)


def read_state(path: str) -> Any:
    """Read a state file. An empty file, which a target may leave, counts as no state."""
    try:
        state = parse_json(saved_text(_read("--state", path)) or "{}")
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


def _warn_of_misspelt_variables(variables: Iterable[str], setting_names: Iterable[str]) -> None:
    settings = [name.upper() for name in setting_names]
    for variable in variables:
        name = variable.removeprefix(ENV_PREFIX)
        # Meltano exports its extras, such as `_select`, under the same prefix.
        if name == variable or name.startswith("_"):
            continue
        for guess in difflib.get_close_matches(name.upper(), settings, n=1, cutoff=0.8):
            # Meltano's own variables may add an object's key or an inheriting plugin's name.
            if f"_{guess}_" not in f"_{name}_":
                logger.warning(
                    "Ignoring the variable %s, which is no setting. Did you mean %s, for `%s`?",
                    variable,
                    ENV_PREFIX + guess,
                    guess.lower(),
                )


def _parse_file(flag: str, path: str, parse: Callable[[bytes], T]) -> T:
    try:
        return parse(_read(flag, path))
    except ValueError as error:
        raise SettingsError(
            f"the {flag} file {path} cannot be used: {error}. Correct it."
        ) from None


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
