"""The PostgreSQL reader under row security, a pooler, idle timeouts and the loader's TLS."""

import dataclasses
import os
import subprocess
import time
import uuid
from urllib.parse import quote

import pytest

from tests.copy.pipelines import found, tables_of, url_of, where
from tests.e2e.machine import free_ports, is_listening, require_program
from tests.e2e.tables import add_things
from tests.e2e.test_tls import NO_TLS, PASSWORD, USER, tls_server  # noqa: F401
from tests.sharing.relay import self_signed
from tests.support import faults
from tests.support.logs import failure
from tests.support.process import run_tap_inline

# Each transaction gets the next of the pool's sessions, in the state that it was left in.
POOLER = """
[databases]
* = host=127.0.0.1 port={server_port} user=postgres
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 2
server_round_robin = 1
"""
SESSION = "SELECT pg_backend_pid(), name, setting FROM pg_settings"


@pytest.fixture
def pooled(postgres, once):
    """The test's database, by way of PgBouncer in transaction mode."""
    program = require_program("pgbouncer", "PgBouncer", ["/usr/sbin"])
    (port,) = free_ports(1)
    settings = once.folder / f"pgbouncer-{port}.ini"
    settings.write_text(POOLER.format(server_port=postgres.port, port=port))
    user = "nobody" if os.geteuid() == 0 else None  # PgBouncer refuses to run as root.
    with subprocess.Popen([program, settings], user=user, cwd="/") as pooler:
        while not is_listening(port):
            assert pooler.poll() is None
            time.sleep(0.02)
        yield dataclasses.replace(postgres, port=port)
        pooler.kill()


def settings_of_both_sessions(pooled):
    with pooled.connect() as one, pooled.connect() as other, one.transaction(), other.transaction():
        rows = [row for client in (one, other) for row in client.execute(SESSION).fetchall()]
    return sorted(tuple(row.values()) for row in rows)


def verify_with_loaders_settings(share, database, copy_url=None, **settings):
    given = database.settings | settings
    env = {f"TARGET_POSTGRES_{name.upper()}": str(value) for name, value in given.items()}
    return run_tap_inline(share.config(copy_url=copy_url), "--verify", "--json", env=env)


def test_table_whose_rows_a_policy_may_hide_is_an_error(share, pipeline):
    things = add_things(share)
    reader = f"reader_{uuid.uuid4().hex}"
    pipeline.run()
    things.remove(5)
    pipeline.execute(
        f"CREATE USER {reader}",
        f"GRANT USAGE ON SCHEMA atlassian TO {reader}",
        f"GRANT SELECT ON things TO {reader}",
        "ALTER TABLE things ENABLE ROW LEVEL SECURITY",
        "CREATE POLICY hide ON things USING (name <> 'thing 5')",
    )
    url = url_of(pipeline.database, reader)

    hidden = pipeline.verify(copy_url=url)
    pipeline.execute(f"ALTER USER {reader} BYPASSRLS")

    assert hidden.exit_code == 1
    assert "row-level security policy" in tables_of(hidden)["things"]["error"]
    assert found(pipeline.verify(copy_url=url)) == {"pending": 1}


def test_no_setting_outlives_the_transaction_on_a_pooled_session(share, pipeline, pooled):
    add_things(share)
    add_things(share, "others")
    pipeline.run()
    pipeline.execute(f"DELETE FROM things {where(1)}")
    before = settings_of_both_sessions(pooled)

    assert found(pipeline.verify(copy_url=url_of(pooled))) == {"missing": 1}

    assert settings_of_both_sessions(pooled) == before
    pooled.query("DELETE FROM atlassian.others")


def test_reader_connects_again_after_the_server_ends_an_idle_session(share, pipeline):
    for name in ("first", "second", "things"):
        add_things(share, name)
    pipeline.run()
    ended = []

    def end_the_session_once_it_has_read_a_table():
        while not ended:
            ended.extend(
                pipeline.database.query(
                    "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity "
                    "WHERE datname = current_database() AND state = 'idle' AND NOT EXISTS "
                    "(SELECT FROM pg_stat_activity WHERE datname = current_database() "
                    "AND state_change > now() - interval '0.3 s' AND pid <> pg_backend_pid())"
                )
            )

    share.before(faults.data_file, end_the_session_once_it_has_read_a_table)

    assert [row["rows"] for row in pipeline.verify().ok().json["streams"]] == [5, 5, 5]
    assert ended


@pytest.mark.parametrize(
    "form",
    [
        "postgresql://127.0.0.1:{port}/{name}?user={user}",
        "postgres://{encoded}@127.0.0.1:{closed},127.0.0.1:{port}/{name}?options=-c%20jit%3Doff",
        "host=127.0.0.1 port = {port} dbname={name} user='{user}' application_name='a \\'b'",
    ],
)
def test_any_connection_string_of_libpq_is_accepted(share, postgres, form):
    share.add_table()
    user = f"{uuid.uuid4().hex}@corp.example"
    postgres.query(f'CREATE USER "{user}"')
    names = {"user": user, "encoded": quote(user), "closed": free_ports(1)[0]}
    url = form.format(port=postgres.port, name=postgres.name, **names)

    run = run_tap_inline(share.config(copy_url=url), "--verify", "--json")

    assert run.ok().json["copy"].endswith(f":{postgres.port}/{postgres.name}")


@pytest.mark.parametrize("address", ["variables", "sqlalchemy_url", "copy_url"])
@pytest.mark.parametrize("setting", [{"ssl_enable": "true"}, {"ssl_mode": "require"}], ids=str)
def test_loaders_tls_settings_refuse_a_server_with_no_tls(share, postgres, address, setting):
    share.add_table()
    url = {} if address == "variables" else {address: url_of(postgres)}

    run = verify_with_loaders_settings(share, postgres, **url, **setting)

    assert NO_TLS in failure(run, "--verify")


def test_sslmode_in_copy_url_overrides_the_loaders(share, postgres):
    share.add_table()
    url = f"{url_of(postgres)}?sslmode=disable"

    verify_with_loaders_settings(share, postgres, url, ssl_enable="true").ok()


def test_server_is_verified_by_the_loaders_authority_as_text_or_file(share, request, tmp_path):
    share.add_table()
    server, authority = request.getfixturevalue("tls_server")
    stranger, _ = self_signed(tmp_path)
    login = {"user": USER, "password": PASSWORD, "ssl_enable": "True"}

    runs = [
        verify_with_loaders_settings(share, server, **login, ssl_certificate_authority=given)
        for given in (authority, authority.read_text(), stranger.read_text())
    ]

    assert [run.exit_code for run in runs] == [0, 0, 1]
    assert "certificate verify failed" in runs[2].json["error"]


def test_loaders_client_certificate_is_used_and_its_key_is_never_shown(share, request, tmp_path):
    share.add_table()
    server, authority = request.getfixturevalue("tls_server")
    stranger, _ = self_signed(tmp_path)
    key = authority.with_name("key.pem").read_text()
    # The server admits this user by certificate only.
    settings = {
        "user": "tests",
        "ssl_mode": "require",
        "ssl_client_certificate_enable": "true",
        "ssl_client_private_key": key,
    }

    matching, other = (
        verify_with_loaders_settings(share, server, **settings, ssl_client_certificate=text)
        for text in (authority.read_text(), stranger.read_text())
    )

    matching.ok()
    assert "key values mismatch" in failure(other, "--verify")
    assert key.splitlines()[1] not in other.stderr + other.stdout


@pytest.mark.parametrize(
    "settings",
    [
        {"ssh_tunnel_enable": "true"},
        {"ssh_tunnel": '{"enable": true}'},
        {"ssh_tunnel_enable": "1", "sqlalchemy_url": "postgresql://127.0.0.1:9/db"},
    ],
    ids=str,
)
def test_loaders_tunnel_is_not_gone_around(share, postgres, settings):
    share.add_table()

    run = verify_with_loaders_settings(share, postgres, **settings)

    assert "SSH tunnel" in failure(run, "--verify")
