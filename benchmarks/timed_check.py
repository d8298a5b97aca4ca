"""Runs the tap, and then prints the seconds that `check_copy` took to look and to connect.

A whole run's time varies by more than the check takes, so the check is timed from within.
"""

import json
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from tap_atlassian_datalake.copy import check
from tap_atlassian_datalake.tap import TapAtlassianDatalake

_seconds = Counter()


def _timed(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*arguments: Any, **options: Any) -> Any:
        started = time.perf_counter()
        result = function(*arguments, **options)
        _seconds[name] += time.perf_counter() - started
        return result

    return call


if __name__ == "__main__":
    check.connect = _timed("connect", check.connect)
    check.CopyCheck.mend = _timed("all", check.CopyCheck.mend)
    with suppress(SystemExit):
        TapAtlassianDatalake.cli()
    print(json.dumps([_seconds["all"] - _seconds["connect"], _seconds["connect"]]))
