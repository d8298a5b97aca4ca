"""The loader's Singer target: target-postgres, with Arrow and Parquet batches."""

from copy import deepcopy

from singer_sdk.helpers.capabilities import PluginCapabilities
from target_postgres.target import TargetPostgres

from tap_atlassian_datalake.targets.postgres.errors import explain
from tap_atlassian_datalake.targets.postgres.sink import CopySink
from tap_atlassian_datalake.targets.target import BATCH_CONFIG, ArrowTarget


class TargetPostgresArrow(ArrowTarget, TargetPostgres):
    """target-postgres, with Arrow and Parquet batches loaded by binary COPY."""

    name = "target-postgres-arrow"
    default_sink_class = CopySink
    capabilities = [*TargetPostgres.capabilities, PluginCapabilities.BATCH]  # noqa: RUF012
    config_jsonschema = deepcopy(TargetPostgres.config_jsonschema)
    config_jsonschema["properties"]["batch_config"] = BATCH_CONFIG
    explain = staticmethod(explain)
