"""Shows the progress of one table: as a bar on a terminal, and otherwise as periodic log lines.

A separate thread reads the running totals, so progress is still shown while the target stalls.
"""

import logging
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import TextIO

from tap_atlassian_datalake.reports import layout
from tap_atlassian_datalake.sync.stats import Stats

logger = logging.getLogger(__name__)

LOG_INTERVAL_SECONDS = 30.0
_DRAW_INTERVAL_SECONDS = 0.2
_BAR_FORMAT = "{desc} {percentage:3.0f}%|{bar}| {n_fmt}B/{total_fmt}B{postfix}, {remaining} left"
# For a terminal that does not know its size, as in some containers.
_FALLBACK_COLUMNS, _FALLBACK_LINES = 80, 24


@contextmanager
def showing_progress(stream: str, stats: Stats, *, allow_bar: bool = True) -> Iterator[None]:
    """Show a stream's progress until the block ends."""
    with ExitStack() as stack:
        if allow_bar and is_terminal(sys.stderr):
            draw = stack.enter_context(_bar(stream, stats))
            stack.enter_context(_repeating(draw, _DRAW_INTERVAL_SECONDS))
        else:
            log = partial(_log_progress, stream, stats, time.monotonic())
            stack.enter_context(_repeating(log, LOG_INTERVAL_SECONDS))
        yield


def is_terminal(stream: TextIO | None) -> bool:
    """Return whether a standard stream is a terminal. It is None if it was closed at start-up."""
    return stream is not None and stream.isatty()


def progress_text(stats: Stats, seconds: float) -> str:
    """Describe how far a read has come, and estimate the time left from its rate so far."""
    done, total = stats.bytes_read, stats.bytes_to_read
    if not total:
        return "listing its files and reading their keys"
    text = f"{100 * done // total}%, {layout.size(done)} of {layout.size(total)}"
    text += f", {layout.counted(stats.rows, 'row')}"
    if 0 < done < total:
        text += f", about {layout.duration(seconds * (total - done) / done)} left"
    return text


def _log_progress(stream: str, stats: Stats, started: float) -> None:
    logger.info("%s: %s.", stream, progress_text(stats, time.monotonic() - started))


@contextmanager
def _repeating(action: Callable[[], None], seconds: float) -> Iterator[None]:
    """Call `action` at this interval, on another thread, until the block ends."""
    ended = threading.Event()

    def repeat() -> None:
        while not ended.wait(seconds):
            action()

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        # Standard error may be stalled too, and that must not hold up a stop.
        thread.join(timeout=1)


@contextmanager
def _bar(stream: str, stats: Stats) -> Iterator[Callable[[], None]]:
    """Open a progress bar, and yield the function that redraws it."""
    from tqdm import tqdm
    from tqdm.contrib.logging import logging_redirect_tqdm

    # The default lock is a semaphore between processes, which some sandboxes refuse.
    tqdm.set_lock(threading.RLock())
    tqdm.monitor_interval = 0
    with (
        tqdm(
            desc=layout.printable(stream),
            total=0,
            bar_format=_BAR_FORMAT,
            unit_scale=True,
            smoothing=0,
            leave=False,
            ncols=_bar_width(),
            nrows=_FALLBACK_LINES,
        ) as bar,
        logging_redirect_tqdm(),
    ):

        def draw() -> None:
            bar.n, bar.total, bar.ncols = stats.bytes_read, stats.bytes_to_read, _bar_width()
            bar.set_postfix_str(layout.counted(stats.rows, "row"))

        yield draw
        draw()


def _bar_width() -> int:
    columns = 0
    with suppress(OSError):
        columns = os.get_terminal_size(sys.stderr.fileno()).columns
    # A line that fills the last column wraps on some terminals.
    return (columns or _FALLBACK_COLUMNS) - 1
