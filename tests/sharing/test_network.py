"""What goes on the wire, and by which route."""

import base64
from dataclasses import replace

import pytest

from tap_atlassian_datalake.demo.loopback import Reply, listen
from tests.sharing.checks import assert_copies, sync
from tests.sharing.relay import Relay, self_signed
from tests.support import faults
from tests.support.logs import failure
from tests.support.process import run_tap_inline


def edit_links(edit):
    def edit_all(actions):
        for action in actions:
            if "file" in action:
                action["file"]["url"] = edit(action["file"]["url"])
        return actions

    return faults.edit_actions(edit_all)


@pytest.fixture
def netrc(tmp_path):
    path = tmp_path / "netrc"
    path.write_text("default login someone password hunter22\n")
    path.chmod(0o600)
    return {"NETRC": str(path)}


@pytest.fixture
def proxy(share):
    """An HTTP proxy that reaches only `share`. Gives its URL and the requests that it has had."""
    seen = []

    def forward(request):
        seen.append(request)
        return share.respond(replace(request, path=request.path.removeprefix(share.origin)))

    with listen(forward) as origin:
        yield origin, seen


@pytest.fixture
def tls(share, tmp_path):
    """Put `share` behind TLS. Gives the relay and the path of its certificate."""
    certificate, context = self_signed(tmp_path)
    with Relay(share.origin, context).running() as relay:
        share.origin = f"https://{relay.address}"
        yield relay, str(certificate)


def test_netrc_replaces_no_token_and_storage_gets_plain_gets(share, table, netrc):
    share.always(
        lambda request, respond: replace(
            reply := respond(request), headers={**reply.headers, "Set-Cookie": "session=1"}
        )
    )
    assert_copies(share, table, env=netrc)
    downloads = share.requests_to(faults.storage)
    assert {request.method for request in downloads} == {"GET"}
    assert not any(request.headers.keys() & {"authorization", "cookie"} for request in downloads)


def test_user_name_in_the_endpoint_does_not_replace_the_token(share, table):
    endpoint = share.profile["endpoint"].replace("//", "//someone:hunter22@")
    assert_copies(share, table, profile=share.profile | {"endpoint": endpoint})


def test_redirect_to_another_server_carries_no_credentials(share, table, netrc):
    seen = []

    def elsewhere(request):
        seen.append(request)
        return Reply(body=b"{}")

    with listen(elsewhere) as origin:
        share.inject(faults.status(307, {"Location": f"{origin}/moved"}), faults.listing)
        sync(share, env=netrc)
    assert [request.headers.get("authorization") for request in seen] == [None]


def test_signed_link_is_sent_untouched(share, table):
    extra = "&X-Amz-Credential=A%2FB%7E%40%3D+c~"
    share.always(edit_links(lambda url: url.replace(".parquet", "%2Eparquet") + extra))
    assert_copies(share, table)
    paths = [request.path for request in share.requests_to(faults.storage)]
    assert len(paths) == 2 * 3
    assert all("%2Eparquet?" in path and path.endswith(extra) for path in paths)


def test_link_to_a_local_file_is_refused(share, table, tmp_path):
    share.always(edit_links(lambda _: (tmp_path / "file.parquet").as_uri()))
    assert "not an http or https link" in failure(sync(share), "things")


def test_storage_behind_a_firewall_fails_the_table_and_names_its_host(share, table):
    with listen(lambda request: faults.reset(request, None)) as blocked:
        share.always(edit_links(lambda url: url.replace(share.origin, blocked)))
        line = failure(sync(share, max_retries=1), "things")
    assert f"the connection to storage ({blocked.removeprefix('http://')})" in line


@pytest.mark.parametrize("variable", ["HTTP_PROXY", "http_proxy", "ALL_PROXY"])
def test_proxy_carries_both_the_api_and_storage(share, table, proxy, variable):
    origin, seen = proxy
    assert_copies(share, table, env={variable: origin})
    assert len(seen) == len(share.requests)


def test_no_proxy_is_obeyed(share, table, proxy):
    origin, seen = proxy
    assert_copies(share, table, env={"HTTP_PROXY": origin, "NO_PROXY": "127.0.0.1"})
    assert not seen


def test_sample_share_goes_round_the_proxy(proxy):
    origin, seen = proxy
    run_tap_inline({"demo": True}, "--discover", env={"HTTP_PROXY": origin}).ok()
    assert not seen


def test_broken_proxy_is_named_without_its_password(share, table):
    with listen(lambda request: faults.reset(request, None)) as origin:
        env = {"HTTP_PROXY": origin.replace("//", "//someone:hunter22@"), "LOGLEVEL": "debug"}
        run = sync(share, env=env, max_retries=1)
    assert "through the proxy" in failure(run)
    assert "hunter22" not in run.stderr


def test_malformed_proxy_is_refused_without_its_password(share, table, proxy):
    run = sync(share, env={"HTTP_PROXY": proxy[0].replace("//", "//someone:hunter22/x@")})
    assert "is not a usable address" in failure(run)
    assert "hunter22" not in run.stderr


@pytest.mark.parametrize("variable", ["REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"])
def test_one_ca_variable_covers_both_the_api_and_storage(share, table, tls, variable):
    assert_copies(share, table, env={variable: tls[1]})


def test_https_goes_through_a_proxy_that_asks_for_a_password(share, table, tls):
    relay, certificate = tls
    env = {"HTTPS_PROXY": f"http://me:p%40ss@{relay.address}", "SSL_CERT_FILE": certificate}
    assert_copies(share, table, env=env)
    assert relay.direct_connections == 0
    assert base64.b64encode(b"me:p@ss").decode() in relay.tunnels[0]


def test_untrusted_certificate_is_refused_before_the_token_is_sent(share, table, tls):
    run = sync(share)
    assert "Set REQUESTS_CA_BUNDLE" in failure(run)
    assert "Retrying" not in run.stderr
    assert not share.requests


@pytest.mark.parametrize("content", [None, "not a certificate"])
def test_unusable_ca_file_is_named_at_once(share, table, tls, tmp_path, content):
    path = tmp_path / "other.pem"
    if content:
        path.write_text(content)
    run = sync(share, env={"SSL_CERT_FILE": str(path)})
    assert "SSL_CERT_FILE names no readable certificates" in failure(run)
    assert "Retrying" not in run.stderr
