"""shaped-ai/target-clickhouse, which keeps nulls, doubles and microseconds, with any password."""

from typing import Any
from urllib.parse import quote

import simplejson
from clickhouse_sqlalchemy import types
from sqlalchemy import DATETIME, FLOAT
from target_clickhouse.connectors import ClickhouseConnector
from target_clickhouse.sinks import ClickhouseSink
from target_clickhouse.target import TargetClickhouse

from loader_patches.extractor import refuse_activation

_own_url = ClickhouseConnector.get_sqlalchemy_url
_own_type = ClickhouseConnector.to_sql_type


def _url(connector: Any, config: dict[str, Any]) -> Any:
    login = {name: quote(config.get(name) or "", safe="") for name in ("username", "password")}
    return _own_url(connector, {**config, **login})


def _column_type(connector: Any, schema: dict[str, Any], *, is_primary_key: bool = False) -> Any:
    # Asked for a key's type, the loader never makes it nullable.
    kind = _own_type(connector, schema, is_primary_key=True)
    wider = {FLOAT: types.Float64(), DATETIME: types.DateTime64(6, "UTC")}
    kind = wider.get(type(kind), kind)
    return types.Nullable(kind) if "null" in schema["type"] and not is_primary_key else kind


def _as_text(_sink: Any, record: dict[str, Any]) -> dict[str, Any]:
    """Take the place of the loader's parsing: its driver would cut a datetime to seconds."""
    for name, value in record.items():
        if isinstance(value, dict | list):
            record[name] = simplejson.dumps(value)
    return record


def main() -> None:
    """Run the loader."""
    refuse_activation("clickhouse")
    ClickhouseConnector.get_sqlalchemy_url = _url
    ClickhouseConnector.to_sql_type = _column_type
    ClickhouseSink._validate_and_parse = _as_text  # noqa: SLF001
    TargetClickhouse.cli()
