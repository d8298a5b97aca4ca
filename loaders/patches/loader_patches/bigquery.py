"""z3z1ma/target-bigquery, which fails when a load job does, and keeps arrays and large doubles."""

import io
import json
from typing import Any

from google.cloud.bigquery import LoadJobConfig, SchemaField
from target_bigquery.batch_job import BigQueryBatchJobSink
from target_bigquery.core import Compressor, SchemaTranslator
from target_bigquery.target import TargetBigQuery

from loader_patches.extractor import refuse_activation


def _buffer_record(sink: Any, record: dict[str, Any], _context: Any) -> None:
    """Add a row to the batch. The loader would make an integer of 1e22, and fail on its size."""
    sink.buffer.write(f"{json.dumps(record, default=_json_value)}\n".encode())


def _json_value(value: Any) -> str | float:
    return value.isoformat() if hasattr(value, "isoformat") else float(value)


def _load_batch(sink: Any, _context: Any) -> None:
    """Run the batch's load job, and wait for it.

    The loader's own threads queue a failed job again behind their stop marker. It then never runs,
    and the loader prints the state and exits 0.
    """
    sink.buffer.close()
    rows, config = io.BytesIO(sink.buffer.getvalue()), LoadJobConfig(**sink.job_config)
    sink.client.load_table_from_file(rows, sink.table.as_ref(), job_config=config).result()
    sink.buffer = Compressor()


def _array_column(_translator: Any, name: str, _schema: Any, **_options: Any) -> Any:
    """Store an array as JSON. A REPEATED column refuses a null item, and cannot be null itself."""
    return SchemaField(name, "JSON")


def main() -> None:
    """Run the loader."""
    refuse_activation("bigquery")
    BigQueryBatchJobSink.process_record = _buffer_record
    BigQueryBatchJobSink.process_batch = _load_batch
    SchemaTranslator._array_jsonschema_property_to_bigquery_column = _array_column  # noqa: SLF001
    TargetBigQuery.cli()
