"""meltanolabs-target-csv, which writes JSON, tells null from empty text, and writes no formula."""

import re
from pathlib import Path
from typing import Any

import simplejson
from meltanolabs_target_csv import sinks
from meltanolabs_target_csv.target import TargetCSV

from loader_patches.extractor import extractor_setting, refuse_extractor

# What a spreadsheet would run. A decimal arrives as text, and may be negative.
_FORMULA = re.compile(r"(?!-[0-9.]+\Z)[=+\-@\t\r\n]")


def _field(value: Any) -> str:
    """Quote every value, so that only a null is an empty field."""
    if value is None:
        return ""
    if isinstance(value, dict | list):
        value = simplejson.dumps(value, ensure_ascii=False)
    elif isinstance(value, str) and _FORMULA.match(value):
        value = f"'{value}"
    return '"' + str(value).replace('"', '""') + '"'


def _append_rows(
    filepath: Path, records: list[dict[str, Any]], keys: list[str], encoding: str, **_dialect: Any
) -> None:
    with filepath.open("a", encoding=encoding, newline="") as file:
        for record in records:
            file.write(",".join(_field(record.get(key)) for key in keys) + "\r\n")


def main() -> None:
    """Run the loader, which replaces each file with the run's rows."""
    if extractor_setting("target_load_method") in {"upsert", "append-only"}:
        refuse_extractor("sends only changes", "csv")
    sinks.write_batch = _append_rows
    TargetCSV.cli()
