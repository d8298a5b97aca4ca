"""pipelinewise-target-postgres, which keeps line breaks, tabs and empty text."""

import re
from typing import Any

import target_postgres
from target_postgres.db_sync import DbSync, flatten_record

from loader_patches.extractor import refuse_activation


def _csv_line(table: Any, record: dict[str, Any]) -> str:
    """Write a row for COPY. The loader would write JSON, whose escapes COPY does not know."""
    row = flatten_record(record, table.flatten_schema, max_level=table.data_flattening_max_level)
    return ",".join(_field(row.get(name)) for name in table.flatten_schema)


def _field(value: Any) -> str:
    # The loader's COPY has a backslash as its escape.
    return "" if value is None else '"' + re.sub(r'["\\]', r"\\\g<0>", str(value)) + '"'


def main() -> None:
    """Run the loader."""
    refuse_activation("pipelinewise-postgres")
    DbSync.record_to_csv_line = _csv_line
    target_postgres.main()
