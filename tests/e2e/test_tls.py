"""The loaders and dbt connect as .env asks them to, and never fall back to a clear connection."""

import json
from urllib.parse import quote

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from tests.dbt.running import QUIET, postgres_variables, preloaded_dbt
from tests.e2e.machine import free_ports
from tests.e2e.packages import REPOSITORY, run
from tests.e2e.postgres import start_postgres
from tests.e2e.project import ARROW_LOADER, POSTGRES, variable_for
from tests.sharing.relay import self_signed
from tests.targets.loading import Copy, record, schema

NO_TLS = "server does not support SSL, but SSL was required"
USER, PASSWORD = "me@corp.example", "p@ss/wörd:100%\\x"
# The server's own certificate, whose name is `tests`, also serves as a client's.
CLIENT_AUTHENTICATION = """
host all postgres all trust
hostssl all tests all cert
hostssl all all all md5
"""
PROFILE = REPOSITORY / "tap_atlassian_datalake/analytics/dbt/templates/profiles.yml"


@pytest.fixture(scope="session")
def tls_server(once):
    """A server that admits USER only by TLS and with PASSWORD, and its certificate's path."""

    def start(folder):
        certificate, _ = self_signed(folder)
        (folder / "key.pem").chmod(0o600)
        (folder / "hba").write_text(CLIENT_AUTHENTICATION)
        files = {"hba_file": "hba", "ssl_cert_file": "ca.pem", "ssl_key_file": "key.pem"}
        files["ssl_ca_file"] = "ca.pem"
        options = ["ssl = on", *(f"{name} = '{folder / file}'" for name, file in files.items())]
        server = start_postgres(folder, once.at_end, "\n".join(options))
        server.query(f"CREATE USER \"{USER}\" SUPERUSER PASSWORD '{PASSWORD}'")
        server.query("CREATE USER tests SUPERUSER")
        return server, certificate

    return once.make("postgres-tls", start)


def url_of(database, user="postgres", password="trusted"):
    login = f"{quote(user, safe='')}:{quote(password, safe='')}"
    return f"postgresql+psycopg://{login}@127.0.0.1:{database.port}/{database.name}"


def load_a_row(project, loader):
    messages = project.root / "messages"
    messages.write_text("\n".join(map(json.dumps, [schema(), record(id=1)])))
    project.configure(loader, default_target_schema="copy")
    return project.meltano("invoke", loader, f"--input={messages}")


@pytest.mark.parametrize(
    ("loader", "url_query", "settings"),
    [
        (POSTGRES, None, {"ssl_enable": True, "ssl_mode": "require"}),
        (POSTGRES, "", {"ssl_mode": "require"}),
        (POSTGRES, "", {"ssl_enable": True}),
        (POSTGRES, "?sslmode=prefer", {"ssl_enable": True}),
        (ARROW_LOADER, "", {"ssl_enable": True}),
    ],
    ids=str,
)
def test_loader_refuses_a_server_with_no_tls(project, postgres, loader, url_query, settings):
    project.configure(POSTGRES, **settings)
    if url_query is not None:
        project.configure(POSTGRES, sqlalchemy_url=url_of(postgres) + url_query)

    loaded = load_a_row(project, loader)

    assert loaded.exit_code == 1
    assert NO_TLS in loaded.stderr


def test_loader_with_a_url_verifies_the_server(project, tls_server):
    server, certificate = tls_server
    database = server.create_another()
    url = url_of(database, USER, PASSWORD)
    project.configure(POSTGRES, sqlalchemy_url=url, ssl_enable=True)
    assert "root certificate file" in load_a_row(project, POSTGRES).stderr

    project.configure(POSTGRES, ssl_certificate_authority=str(certificate))
    load_a_row(project, POSTGRES).ok()

    assert [row["id"] for row in database.rows("copy", "things")] == [1]


def test_loader_does_not_go_around_a_tunnel_that_is_down(project, postgres):
    key = Ed25519PrivateKey.generate()
    tunnel = {
        "enable": True,
        "host": "127.0.0.1",
        "port": free_ports(1)[0],
        "username": "loader",
        "private_key": key.private_bytes(
            Encoding.PEM, PrivateFormat.OpenSSH, NoEncryption()
        ).decode(),
    }
    project.configure(POSTGRES, **{f"ssh_tunnel_{name}": value for name, value in tunnel.items()})

    loaded = load_a_row(project, POSTGRES)

    assert loaded.exit_code == 1
    assert str(tunnel["port"]) in loaded.stderr
    assert not postgres.query("SELECT 1 FROM pg_namespace WHERE nspname = 'copy'")


def test_loader_and_dbt_use_certificates_that_are_given_as_text(
    project, tls_server, dbt_connects, tmp_path
):
    server, certificate = tls_server
    database = server.create_another()
    settings = database.settings | {
        "user": "tests",
        "ssl_enable": True,
        "ssl_certificate_authority": certificate.read_text(),
        "ssl_client_certificate_enable": True,
        "ssl_client_certificate": certificate.read_text(),
        "ssl_client_private_key": certificate.with_name("key.pem").read_text(),
    }
    project.configure(POSTGRES, **settings)

    load_a_row(project, POSTGRES).ok()
    (tmp_path / ".meltano").symlink_to(project.root / ".meltano")
    connected = dbt_connects({variable_for(POSTGRES, k): str(v) for k, v in settings.items()})

    assert [row["id"] for row in database.rows("copy", "things")] == [1]
    assert connected.exit_code == 0, connected.stdout
    assert "PRIVATE KEY" not in connected.stdout


def test_stock_loader_encrypts_with_no_authority_only_without_ssl_enable(project, tls_server):
    database = tls_server[0].create_another()
    project.configure(POSTGRES, **database.settings | {"user": USER, "password": PASSWORD})
    project.configure(POSTGRES, ssl_mode="require")
    load_a_row(project, POSTGRES).ok()

    project.configure(POSTGRES, ssl_enable=True)

    assert "could not read root certificate file" in load_a_row(project, POSTGRES).stderr


def test_fast_loader_needs_an_authority_only_to_verify_the_server(tls_server, caplog):
    database = tls_server[0].create_another()
    settings = {"sqlalchemy_url": url_of(database, USER, PASSWORD), "ssl_enable": True}

    Copy(database, "copy", **settings, ssl_mode="require").load(schema(), record(id=1)).ok()
    unverified = Copy(database, "copy", **settings).load(schema(), record(id=2))

    assert unverified.exit_code == 1
    assert "root certificate file" in caplog.messages[-1]
    assert [row["id"] for row in database.rows("copy", "things")] == [1]


@pytest.fixture
def dbt_connects(once, installed_project, tmp_path):
    """Have dbt test the generated profile's connection, with these variables."""
    dbt = preloaded_dbt(once, installed_project)
    (tmp_path / "profiles.yml").write_text(PROFILE.read_text().replace("$SCHEMA", "copy_dbt"))
    (tmp_path / "dbt_project.yml").write_text("{name: own, profile: atlassian_datalake}")
    return lambda env: run(dbt, "debug", "--connection", cwd=tmp_path, env=QUIET | env)


def test_dbt_reads_the_loaders_url(dbt_connects, tls_server):
    server, certificate = tls_server
    query = f"sslmode=verify-full&sslrootcert={quote(str(certificate), safe='')}"
    url = f"{url_of(server, USER, PASSWORD)}?{query}"

    connected = dbt_connects({"TARGET_POSTGRES_SQLALCHEMY_URL": url})

    assert connected.exit_code == 0, connected.stdout
    assert "sslmode: verify-full" in connected.stdout


@pytest.mark.parametrize(
    ("variable", "value", "refusal"),
    [
        ("SSL_ENABLE", "true", NO_TLS),
        ("SSL_MODE", "require", NO_TLS),
        ("SSH_TUNNEL_ENABLE", "true", "SSH_TUNNEL_LOCAL_PORT"),
    ],
)
def test_dbt_refuses_a_clear_connection(dbt_connects, postgres, variable, value, refusal):
    connected = dbt_connects(postgres_variables(postgres) | {f"TARGET_POSTGRES_{variable}": value})

    assert connected.exit_code != 0
    assert refusal in connected.stdout + connected.stderr
