"""Runs that Meltano sees die, and what the next run makes of the state that it kept."""

import signal

from tests.e2e.copies import live_in_postgres
from tests.e2e.interruptions import numbers_in, stop_before_last_file, watch_writes
from tests.e2e.tables import add_things


def test_tap_killed_mid_table_resumes_at_the_next_file(project, share, postgres):
    things = add_things(share, files=3)

    stop_before_last_file(project, share, postgres, things)
    written = watch_writes(postgres)
    project.run()

    assert live_in_postgres(postgres, "things", things.schema) == things.live_rows()
    assert written() == numbers_in(things.files[-1:])


def test_tap_killed_without_warning_loses_no_row(project, share, postgres):
    things = add_things(share, files=3)

    stop_before_last_file(project, share, postgres, things, by=signal.SIGKILL)
    things.delete(1)
    project.run()

    assert live_in_postgres(postgres, "things", things.schema) == things.live_rows()


def test_full_refresh_removes_vanished_rows_even_after_dying_midway(project, share, postgres):
    things = add_things(share, files=3)

    def copy():
        return live_in_postgres(postgres, "things", things.schema)

    project.run()
    things.remove(11)
    project.run("--full-refresh")
    assert copy() == things.live_rows()

    before = things.live_rows()
    things.remove(12)
    stop_before_last_file(project, share, postgres, things, "--full-refresh")
    assert copy() == before

    # Meltano has merged the dead run's state into the old, and an ordinary run finishes its work.
    share.clock.advance(days=1)
    things.delete(1)
    project.run()
    assert copy() == things.live_rows()
