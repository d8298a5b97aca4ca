"""The baseline: a stock SDK tap that calls `load_as_pandas`, as Atlassian's docs show."""

import json
from collections.abc import Iterator
from typing import Any

import delta_sharing
from singer_sdk import Stream, Tap

from benchmarks.dataset import COLUMNS

_JSON_TYPES = {
    "string": {"type": ["string", "null"]},
    "long": {"type": ["integer", "null"]},
    "double": {"type": ["number", "null"]},
    "boolean": {"type": ["boolean", "null"]},
    "date": {"type": ["string", "null"], "format": "date"},
    "timestamp": {"type": ["string", "null"], "format": "date-time"},
}
_HINT = {
    "op": "greaterThanOrEqual",
    "children": [
        {"op": "column", "name": "row_refreshed_at", "valueType": "timestamp"},
        {"op": "literal", "value": "2020-01-01T00:00:00Z", "valueType": "timestamp"},
    ],
}


class _Issues(Stream):
    name = "issues"
    replication_key = "row_refreshed_at"
    primary_keys = ("workspace_id", "envelope_fields_resource_ari_value")

    def get_records(self, _context: Any) -> Iterator[dict[str, Any]]:
        url = f"{self.config['profile_path']}#share.jira.issues"
        frame = delta_sharing.load_as_pandas(url, jsonPredicateHints=json.dumps(_HINT))
        yield from frame.astype(object).where(frame.notna(), None).to_dict("records")


class _Recipe(Tap):
    name = "tap-recipe"

    def discover_streams(self) -> list[Stream]:
        properties = {name: _JSON_TYPES[kind] for name, kind in COLUMNS.items()}
        return [_Issues(self, {"type": "object", "properties": properties})]


if __name__ == "__main__":
    _Recipe.cli()
