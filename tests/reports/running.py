"""Run the tap against the `share` fixture, by its clock."""

from tests.support.process import run_tap_inline


def tap(share, *flags, state=None, catalog=None, **settings):
    config = share.config(**settings)
    return run_tap_inline(config, *flags, state=state, catalog=catalog, now=share.clock)


def rows_of(run):
    """The rows of a `--json` report, by stream."""
    return {row["stream"]: row for row in run.json["streams"]}


def table_row(run, stream):
    """The words of a stream's row in a readable table."""
    return next(line for line in run.stdout.splitlines() if line.startswith(f"{stream} ")).split()


def picked(row, *names):
    return tuple(row[name] for name in names)
