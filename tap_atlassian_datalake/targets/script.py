"""Starts a loader from its console script."""

import gc
import os
import pkgutil
import sys
from importlib.util import find_spec


def run(target: str, *, extra: str, needs: str) -> None:
    """Run a loader. Its script is installed even where its extra is not.

    Args:
        target: The loader's class, as `module:name`.
        extra: The extra that the loader needs.
        needs: A module that the extra installs.
    """
    if not find_spec(needs):
        sys.exit(
            f"target-{extra}-arrow needs the `{extra}` extra. "
            f"Install tap-atlassian-datalake[{extra}]."
        )
    # Arrow's allocator would hand memory back after a batch, and fault it in again for the next.
    os.environ.setdefault("MIMALLOC_PURGE_DELAY", "-1")
    try:
        pkgutil.resolve_name(target).cli()
    finally:
        # Collecting the imported libraries' objects would only delay the exit.
        gc.freeze()
