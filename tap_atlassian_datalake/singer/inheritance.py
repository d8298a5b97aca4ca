"""Refuses a run whose extractor has not inherited all of its parent's masks and stream maps.

Meltano builds an inherited object from the keys that are in the plugins' own `config`, if there
are any. It then drops the keys that an environment or .env gives to the parent.
"""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml
from dotenv import dotenv_values

from tap_atlassian_datalake.errors import SettingsError
from tap_atlassian_datalake.singer import meltano

_SETTINGS = ("masks", "stream_maps")


def require_inherited(config: Mapping[str, Any]) -> None:
    """Raise if a mask or a map that was written for one of the extractor's parents is missing."""
    received = dict(meltano.dotted({name: config.get(name) for name in _SETTINGS}))
    received.update(meltano.dotted({name: meltano.as_written(name) for name in _SETTINGS}))
    for parent, place, written in _written_for_parents():
        for name, value in meltano.dotted(written):
            setting, _, entry = name.partition(".")
            if setting in _SETTINGS and entry and value != {} and name not in received:
                raise SettingsError(
                    f"`{entry}` of `{setting}` is set in {place}, but Meltano does not pass it on "
                    f"to an extractor that inherits from {parent}. Move it to that plugin's own "
                    f"`config` in meltano.yml, beside the other `{setting}`."
                )


def _written_for_parents() -> Iterator[tuple[str, str, Mapping[str, Any]]]:
    """Yield each parent's name, a place outside the plugin, and the config that is set there."""
    extractor, root = map(os.environ.get, ("MELTANO_EXTRACTOR_NAME", "MELTANO_PROJECT_ROOT"))
    if not (extractor and root):
        return
    files, active = _project_files(Path(root)), os.environ.get("MELTANO_ENVIRONMENT")
    parents = {each["name"]: each.get("inherit_from") for f in files for each in _extractors(f)}
    in_environment = {
        plugin["name"]: plugin.get("config") or {}
        for file in files
        for environment in file.get("environments") or ()
        if environment["name"] == active
        for plugin in _extractors(environment.get("config") or {})
    }
    # In the tap's own variables, Meltano has replaced the parent's value with the inherited one.
    dotenv = dotenv_values(Path(root, ".env"))
    while extractor := parents.pop(extractor, None):
        yield extractor, f"the environment `{active}`", in_environment.get(extractor, {})
        for setting in _SETTINGS:
            text = dotenv.get(f"{extractor}_{setting}".upper().replace("-", "_"))
            # Meltano takes JSON with either kind of quotes, and so does YAML.
            yield extractor, ".env", {setting: yaml.safe_load(text or "{}")}


def _project_files(root: Path) -> list[dict[str, Any]]:
    """Parse meltano.yml, and the files that it includes."""
    main = yaml.safe_load((root / "meltano.yml").read_bytes())
    included = (path for pattern in main.get("include_paths") or () for path in root.glob(pattern))
    return [main, *(yaml.safe_load(path.read_bytes()) or {} for path in included)]


def _extractors(section: Mapping[str, Any]) -> list[dict[str, Any]]:
    return (section.get("plugins") or {}).get("extractors") or []
