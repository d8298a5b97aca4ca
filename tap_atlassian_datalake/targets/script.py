"""Starts a loader from its console script."""

import gc
import os
import pkgutil
import sys
from importlib.util import find_spec


class _WithoutPandas:
    """Hides pandas, which pyarrow and DuckDB would spend a third of the start-up importing."""

    def find_spec(self, name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name=name)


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
    sys.meta_path.insert(0, _WithoutPandas())
    # The libraries' objects last as long as the process, so the collector need never visit them.
    gc.disable()
    loader = pkgutil.resolve_name(target)
    gc.freeze()
    gc.enable()
    loader.cli()
