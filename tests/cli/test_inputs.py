"""Config, state and .env files as people save them, and `--config ENV`."""

import io
import json

import pytest

from tap_atlassian_datalake.inputs import read_config
from tests.sharing.checks import add_files, assert_no_secrets, sync
from tests.support.logs import failure
from tests.support.process import run_tap, run_tap_inline

ENCODINGS = ["utf-8-sig", "utf-16"]
PROFILE = "TAP_ATLASSIAN_DATALAKE_PROFILE"
RETRIES = "TAP_ATLASSIAN_DATALAKE_MAX_RETRIES"


@pytest.fixture(autouse=True)
def _empty_folder(tmp_path, monkeypatch):
    """Keep a developer's own .env out of reach."""
    (tmp_path / ".env").touch()
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def state(share):
    """The state of a finished run, after which there is nothing to send."""
    add_files(share)
    return sync(share).ok().state


def saved(value, encoding):
    return f"{json.dumps(value, indent=2)}\n".replace("\n", "\r\n").encode(encoding)


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_files_saved_on_windows_are_read(share, state, encoding):
    config = saved(share.config(), encoding)
    catalog = saved(run_tap_inline(config, "--discover").ok().json, encoding)
    run = run_tap_inline(config, catalog=catalog, state=saved(state, encoding), now=share.clock)
    assert "1 of 1 table synced" in run.ok().stderr
    assert not run.records()


@pytest.mark.parametrize(
    "wrap", [lambda s: {"type": "STATE", "value": s}, lambda s: {"singer_state": s}]
)
def test_state_in_its_message_or_meltanos_wrapper_causes_no_reload(share, state, wrap):
    assert not run_tap_inline(share.config(), state=wrap(state), now=share.clock).ok().records()


def test_state_may_come_on_standard_input(share, state, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(saved(state, "utf-8"))))
    assert not run_tap_inline(share.config(), "--state", "-", now=share.clock).ok().records()


@pytest.mark.usefixtures("state")
@pytest.mark.parametrize("content", [b"", b"\n", "\r\n".encode("utf-16"), "".encode("utf-16")])
def test_empty_state_file_is_no_state(share, content):
    assert len(run_tap_inline(share.config(), state=content).ok().records()) == 6


@pytest.mark.parametrize("content", [b'{"bookmarks": {"thi', b"{}\n{}\n", b"\xff\x00\xfe"])
def test_damaged_state_file_is_refused(share, content):
    assert "the --state file" in failure(run_tap_inline(share.config(), state=content))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "it is empty"),
        (b'{"demo": true,\n}', "it is not valid JSON"),
        (b'{"demo": true}\x1a', "Extra data: line 1, column 15"),
        (b"[]", "it is not a JSON object"),
        ('{"shares": ["é"]}'.encode("cp1252"), "not UTF-8 or UTF-16"),
    ],
)
def test_damaged_config_file_is_refused_with_the_cause(content, cause):
    assert cause in failure(run_tap_inline(content))


def test_missing_config_file_is_named(tmp_path):
    assert "absent.json: No such file" in failure(run_tap_inline(tmp_path / "absent.json"))


def test_profile_given_as_the_config_is_explained(share):
    run = run_tap_inline(share.profile)
    assert "whose `profile_path` names it" in failure(run)
    assert_no_secrets(share, run)


def test_environment_alone_configures_a_run(share):
    add_files(share, "things")
    add_files(share, "others", schema="elsewhere")
    env = {
        PROFILE: json.dumps(share.profile),
        RETRIES: "0",
        "TAP_ATLASSIAN_DATALAKE_SCHEMAS": '["lake"]',
        "TAP_ATLASSIAN_DATALAKE_EMIT_ACTIVATE_VERSION_MESSAGES": "false",
        "TAP_ATLASSIAN_DATALAKE_STREAM_MAPS": '{"things": {"name": "\'masked\'"}}',
    }
    run = run_tap_inline(None, "--config", "ENV", env=env).ok()
    assert [record["name"] for record in run.records()] == ["masked"] * 6
    assert not run.of_type("ACTIVATE_VERSION")


def test_environment_is_read_only_when_asked_for(share):
    run = run_tap_inline({}, env={PROFILE: json.dumps(share.profile)})
    assert "no share is configured" in failure(run)


def test_later_file_beats_earlier_and_environment_beats_dotenv_and_files(tmp_path, monkeypatch):
    (tmp_path / "a.json").write_text('{"max_retries": 1, "demo": true}')
    (tmp_path / "b.json").write_text('{"max_retries": 2}')

    def retries():
        return read_config(["ENV", "a.json", "b.json"], ["max_retries"])["max_retries"]

    assert retries() == 2
    (tmp_path / ".env").write_text(f"{RETRIES}=3")
    assert retries() == "3"
    monkeypatch.setenv(RETRIES, "4")
    assert retries() == "4"


def test_dotenv_saved_on_windows_may_hold_a_profile_of_several_lines(share, tmp_path):
    add_files(share)
    text = f"{PROFILE}='{json.dumps(share.profile, indent=2)}'\n"
    (tmp_path / ".env").write_text(text, "utf-8-sig", newline="\r\n")
    assert len(run_tap_inline(None, "--config", "ENV").ok().records()) == 6


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_dotenv_in_another_encoding_is_refused_with_the_cause(tmp_path, encoding):
    (tmp_path / ".env").write_text("NAME=é", encoding)
    assert ".env is not UTF-8 text" in failure(run_tap_inline(None, "--config", "ENV"))


@pytest.mark.parametrize("name", ["MASK", "STREAM_MAP", "WORKSPACE_ID", "masks"])
def test_misspelt_variable_that_would_keep_data_back_is_refused(share, name):
    run = run_tap_inline(share.config(), env={f"TAP_ATLASSIAN_DATALAKE_{name}": "{}"})
    assert f"Write TAP_ATLASSIAN_DATALAKE_{name.upper().rstrip('S')}S," in failure(run)


@pytest.mark.slow
def test_log_level_that_is_empty_or_unknown_is_ignored():
    levels = {"LOGLEVEL": "", "TAP_ATLASSIAN_DATALAKE_LOGLEVEL": "verbose"}
    assert "tap-atlassian-datalake" in run_tap(None, "--about", env=levels).ok().stdout
