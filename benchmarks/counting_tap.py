"""Runs the tap, and counts the bytes that it reads from a local ledger.

Its first argument is the file for the count, and the others are the tap's. It also runs in the
environment of an earlier release.
"""

import atexit
import sys
from pathlib import Path

from fsspec.implementations.local import LocalFileOpener

from tap_atlassian_datalake.__main__ import main

_sizes = []


def _read(opener: LocalFileOpener, size: int = -1) -> bytes:
    content = opener.f.read(size)
    _sizes.append(len(content))
    return content


if __name__ == "__main__":
    count = Path(sys.argv.pop(1))
    atexit.register(lambda: count.write_text(str(sum(_sizes))))
    LocalFileOpener.read = _read
    main()
