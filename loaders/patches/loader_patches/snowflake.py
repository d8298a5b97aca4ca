"""meltanolabs-target-snowflake, which also removes the batch files that failed runs left."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

from target_snowflake.target import TargetSnowflake

from loader_patches.extractor import extractor_setting, refuse_activation


@contextmanager
def _emptying(folder: Path) -> Iterator[None]:
    """Remove the folder's batch files at the end, unless another loader is using the folder."""
    import fcntl

    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    fcntl.flock(descriptor, fcntl.LOCK_SH)
    try:
        yield
    finally:
        with suppress(BlockingIOError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # As the tap and the loader name them: a random id, and then a number.
            for file in folder.glob("*-*-[0-9]*.json*.gz"):
                file.unlink(missing_ok=True)


def main() -> None:
    """Run the loader."""
    refuse_activation("snowflake")
    root = extractor_setting("batch_config_storage_root")
    can_lock = root and "://" not in root and os.name == "posix"
    with _emptying(Path(root)) if can_lock else nullcontext():
        TargetSnowflake.cli()
