"""Reads what the user told Meltano, where the files that Meltano passes on leave some of it out."""

import json
import os
from collections.abc import Iterator, Mapping
from typing import Any


def select_patterns() -> list[str]:
    """Give the patterns of `select`, of which a catalog shows only the outcome."""
    return list(json.loads(os.environ.get("MELTANO_EXTRACT__SELECT") or "[]"))


def as_written(setting: str) -> dict[str, Any]:
    """Give an object setting whole. The config file may lack a null, or a key that has a dot."""
    return dict(json.loads(os.environ.get(f"MELTANO_EXTRACT_{setting.upper()}") or "{}"))


def dotted(setting: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each value under its keys joined by dots. Meltano nests and flattens them at will."""
    for name, value in setting.items():
        key = prefix + name.replace("\\.", ".")
        if value and isinstance(value, dict):
            yield from dotted(value, f"{key}.")
        else:
            yield key, value
