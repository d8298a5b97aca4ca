"""What the sinks of both loaders do alike."""

from abc import abstractmethod
from datetime import datetime, timezone
from typing import Any

import pyarrow as pa
from jsonschema.exceptions import best_match
from singer_sdk.sinks import BatchSink
from singer_sdk.sinks.core import JSONSchemaValidator

from tap_atlassian_datalake.targets.errors import LoadError

DELETED_AT = "_sdc_deleted_at"


class _Validator(JSONSchemaValidator):
    """Names the column that is wrong. The SDK's validator logs its value."""

    def validate(self, record: dict[str, Any]) -> None:
        if error := best_match(self.validator.iter_errors(record)):
            place = f"`{error.absolute_path[0]}`" if error.absolute_path else "a RECORD"
            raise LoadError(f"{place} breaks SCHEMA's rule `{error.validator}`. Check the tap.")


class ArrowSink(BatchSink):
    """A sink that takes Arrow tables as well as RECORDs."""

    @abstractmethod
    def load(self, rows: pa.Table) -> None:
        """Upsert the rows. If two rows have the same key, the later one is kept.

        Raises:
            NeedsRecordsError: The rows must be loaded as RECORDs, and none has been loaded.
        """

    @property
    def hard_delete(self) -> bool:
        """Whether a row that has `_sdc_deleted_at` removes its key's row, and is not stored."""
        return bool(self.config.get("hard_delete"))

    def get_validator(self) -> JSONSchemaValidator | None:
        """Return the validator of RECORDs, if `validate_records` is on."""
        return _Validator(self.schema) if self.validate_schema else None

    def with_schema_columns(self, rows: pa.Table) -> pa.Table:
        """Return the columns that SCHEMA declares, and the metadata that the SDK gives a RECORD."""
        now = datetime.now(timezone.utc)
        metadata = {
            "_sdc_extracted_at": now,
            "_sdc_received_at": now,
            "_sdc_batched_at": now,
            "_sdc_sequence": round(now.timestamp() * 1000),
            "_sdc_sync_started_at": self.sync_started_at,
        }
        given = set(rows.column_names) - metadata.keys()
        return pa.table(
            {
                name: rows[name] if name in given else pa.repeat(metadata.get(name), len(rows))
                for name in self.schema["properties"]
            }
        )
