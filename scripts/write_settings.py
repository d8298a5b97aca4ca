"""Write the tap's settings into meltano.yml and the Hub definition.

Run `uv run python scripts/write_settings.py` after a change to `settings.PROPERTIES`.
"""

import json
import re
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from textwrap import indent
from typing import Any

import yaml

from tap_atlassian_datalake.tap import TapAtlassianDatalake

REPOSITORY = Path(__file__).parents[1]
GENERATED = re.compile(r"(?s)(# Written by scripts/write_settings\.py\.\n).*?(?= *# End\.\n)")
# Meltano crashes on a decimal that comes from the environment, so a number is declared as text.
KINDS = {"number": "string", "date-time": "date_iso8601"}
# Meltano passes state unasked and never names the loader, which may keep only a run's rows.
HUB_VALUES = {"target_load_method": "unknown"}
# The settings that the SDK adds, as they apply to this tap.
SDK_DESCRIPTIONS = {
    "stream_maps": "Rename, mask or filter columns and rows, as in any Meltano SDK tap.",
    "stream_map_config": "Values that stream map expressions read from `config`.",
    "faker_config.seed": "Seed of `fake` in stream map expressions. Needs the `faker` package.",
    "faker_config.locale": "Locale of `fake` in stream map expressions. Needs the `faker` package.",
    "flattening_enabled": "Send each member of a struct as a column of its own.",
    "flattening_max_depth": "How many levels to flatten.",
    "flattening_max_key_length": "Longest name of a flattened column.",
    "flattening_separator": "What joins the parts of a flattened column's name.",
}

Rules = Mapping[str, Any]


def leaves(schema: Rules, prefix: str = "") -> Iterator[tuple[str, Rules]]:
    """Yield each setting under its dotted name, as Meltano declares an object member by member."""
    for name, rules in schema["properties"].items():
        if rules.get("properties") and name != "stream_maps":
            yield from leaves(rules, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", rules


def kind_of(rules: Rules) -> str:
    """Return a setting's format, or else its first type.

    `profile` is therefore text. Meltano prints a malformed object, token included.
    """
    types = rules.get("type", "string")
    return str(rules.get("format") or (types if isinstance(types, str) else types[0]))


def declaration(name: str, rules: Rules) -> dict[str, Any]:
    """Declare a setting to Meltano. It has no value, so the tap's own default applies."""
    setting: dict[str, Any] = {"name": name, "kind": KINDS.get(kind_of(rules), kind_of(rules))}
    if rules.get("secret"):
        setting["sensitive"] = True
    return setting


def hub_declaration(name: str, rules: Rules) -> dict[str, Any]:
    """Declare a setting with the words that the Hub's page and the interactive set-up show."""
    sentences = [SDK_DESCRIPTIONS.get(name) or rules["description"]]
    # Not as `options`, with which Meltano would refuse `UPSERT` before the tap could accept it.
    if options := [f"`{value}`" for value in rules.get("enum", ()) if value is not None]:
        sentences.append(f"One of {', '.join(options)}.")
    if "default" in rules:
        sentences.append(f"The default is `{json.dumps(rules['default'])}`.")
    label = rules.get("title") or re.sub(r"[_.]", " ", name).capitalize()
    value = {"value": HUB_VALUES[name]} if name in HUB_VALUES else {}
    return declaration(name, rules) | {"label": label, "description": " ".join(sentences)} | value


def current_texts() -> dict[Path, str]:
    """Return each file's text, with its list of settings up to date."""
    settings = list(leaves(TapAtlassianDatalake.full_config_schema()))
    project = [declaration(*setting) for setting in settings]
    hub = [hub_declaration(*setting) for setting in settings]
    lists = {
        REPOSITORY / "meltano.yml": indent(
            yaml.safe_dump(project, default_flow_style=None, sort_keys=False), "    "
        ),
        REPOSITORY / "hub" / "tap-atlassian-datalake.yml": yaml.safe_dump(hub, width=sys.maxsize),
    }
    return {file: _with_list(file, text) for file, text in lists.items()}


def _with_list(file: Path, settings: str) -> str:
    before, marker, after = GENERATED.split(file.read_text(encoding="utf-8"))
    return before + marker + settings + after


if __name__ == "__main__":
    for path, content in current_texts().items():
        path.write_text(content, encoding="utf-8")
