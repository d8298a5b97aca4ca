"""meltanolabs-target-snowflake, which also removes the batch files that a failed run left."""

import time
from pathlib import Path

from target_snowflake.target import TargetSnowflake

from loader_patches.extractor import extractor_setting, refuse_activation

# Younger files may belong to another job that is still running.
_ABANDONED_AFTER_SECONDS = 12 * 3600


def main() -> None:
    """Run the loader."""
    refuse_activation("snowflake")
    if folder := extractor_setting("batch_config_storage_root"):
        for file in Path(folder).glob("*.gz"):
            if file.stat().st_mtime < time.time() - _ABANDONED_AFTER_SECONDS:
                file.unlink(missing_ok=True)
    TargetSnowflake.cli()
