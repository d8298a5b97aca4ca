"""The console script, which also runs as `python -m tap_atlassian_datalake`."""

import gc
import logging
import os
import signal


def main() -> None:
    """Run the tap. Before and after its work, a signal ends the process with no traceback."""
    _use_default_signals()
    for name in ("LOGLEVEL", "TAP_ATLASSIAN_DATALAKE_LOGLEVEL"):
        # The SDK crashes on a level that is empty, or meant for another program.
        if not isinstance(logging.getLevelName(os.environ.get(name, "").upper()), int):
            os.environ.pop(name, None)
    # Arrow's allocator would hand memory back after a batch, and fault it in again for the next.
    os.environ.setdefault("MIMALLOC_PURGE_DELAY", "-1")
    # The libraries' objects last as long as the process, so the collector need never visit them.
    gc.disable()
    from tap_atlassian_datalake.tap import TapAtlassianDatalake

    gc.freeze()
    gc.enable()
    try:
        TapAtlassianDatalake.cli()
    finally:
        _use_default_signals()
        # Collecting the imported libraries' objects would only delay the exit.
        gc.freeze()


def _use_default_signals() -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_DFL)


if __name__ == "__main__":
    main()
