"""What every fault test sets up and asserts."""

from tests.support import faults
from tests.support.process import run_tap_inline
from tests.support.tables import row
from tests.support.target import Target

# With a ledger, the rows of small files wait for each other, and are sent together.
NO_LEDGER = {"emit_activate_version_messages": True}


def add_files(share, name="things", *, files=3, rows=2, width=1, **options):
    """Share a table of equal files, whose entities are numbered from 0."""
    table = share.add_table(name, **options)
    for first in range(0, files * rows, rows):
        table.add_file([row(n, name=f"{n:0{width}}") for n in range(first, first + rows)])
    return table


def sync(share, target=None, *, env=None, **settings):
    """Run the tap from the target's state, and load what it wrote."""
    target = target or Target()
    config = share.config(**settings)
    run = run_tap_inline(config, state=target.state, env=env, now=share.clock)
    target.load(run)
    return run


def assert_copies(share, table, target=None, **options):
    """A run succeeds and leaves an exact copy of `things`."""
    target = target or Target(hard_delete=True)
    run = sync(share, target, **options).ok()
    assert target.live_rows("things") == table.live_rows()
    assert_no_secrets(share, run)
    return run


def assert_no_secrets(share, run):
    links = share.requests_to(faults.storage)
    signatures = {request.parameters.get("X-Amz-Signature") for request in links}
    for secret in filter(None, (share.token, *signatures)):
        assert secret not in run.stdout + run.stderr
