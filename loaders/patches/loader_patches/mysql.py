"""MeltanoLabs/target-mysql, which keeps long text, doubles and microseconds."""

import json
from typing import Any

from sqlalchemy.dialects import mysql
from sqlalchemy.types import DECIMAL, TIMESTAMP, VARCHAR
from target_mysql.connector import MySQLConnector
from target_mysql.sinks import MySQLSink
from target_mysql.target import TargetMySQL

from loader_patches.extractor import refuse_activation

_own_type = MySQLConnector.pick_best_sql_type


def _column_type(sql_type_array: list[Any], is_primary_key: bool, **options: Any) -> Any:  # noqa: FBT001
    kind = _own_type(sql_type_array, is_primary_key, **options)
    # MySQL's default collation would take two keys that differ in case for one.
    key = mysql.VARCHAR(191, collation="utf8mb4_bin")
    wider = {
        VARCHAR: key if is_primary_key else mysql.LONGTEXT(),
        TIMESTAMP: mysql.DATETIME(fsp=6),
        DECIMAL: mysql.DOUBLE(asdecimal=False),
    }
    return wider.get(type(kind), kind)


def _with_floats(_sink: Any, record: dict[str, Any], _context: Any) -> dict[str, Any]:
    """Make floats of nested Decimals, which the loader cannot write as JSON."""
    for name, value in record.items():
        if isinstance(value, dict | list):
            record[name] = json.loads(json.dumps(value, default=float))
    return record


def main() -> None:
    """Run the loader."""
    refuse_activation("mysql")
    MySQLConnector.pick_best_sql_type = staticmethod(_column_type)
    MySQLSink.preprocess_record = _with_floats
    TargetMySQL.cli()
