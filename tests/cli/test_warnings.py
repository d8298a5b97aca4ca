"""What the log says of doubtful settings, and what it does with a server's text."""

import json
import re
from datetime import timedelta

import pytest

from tap_atlassian_datalake.inputs import ENV_PREFIX, read_config
from tap_atlassian_datalake.tap import TapAtlassianDatalake
from tests.delta.serving import serve
from tests.sharing.checks import add_files, sync
from tests.support import faults

CONTROLS = "\x1b[2J\x07\x9b\u202e"
ESCAPED = r"\x1b[2J\x07\x9b\u202e"


@pytest.mark.parametrize(("days", "warns"), [(37, False), (37.5, True), (90, True)])
def test_sync_gap_longer_than_tombstones_last_is_a_warning(share, days, warns):
    add_files(share, files=1)
    run = sync(share, max_sync_gap_days=days).ok()
    assert run.stderr.count("tombstones last 37 days") == warns


@pytest.mark.parametrize(("hours", "warns"), [(0, False), (1, True), (24 * 365 * 37, True)])
def test_start_date_ahead_of_the_taps_clock_is_a_warning(share, hours, warns):
    add_files(share, files=1)
    run = sync(share, start_date=(share.clock.now + timedelta(hours=hours)).isoformat()).ok()
    assert run.stderr.count("will send no row") == warns


@pytest.fixture
def guesses(tmp_path, monkeypatch, caplog):
    """Set variables, read the config, and give the settings that warnings suggest."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / ".env").touch()

    def read(*names, sources=()):
        for name in names:
            monkeypatch.setenv(ENV_PREFIX + name, "hunter22")
        read_config(sources, TapAtlassianDatalake.setting_names())
        assert "hunter22" not in caplog.text
        return re.findall(r"Did you mean \w+, for `(\w+)`", caplog.text)

    return read


@pytest.mark.parametrize("sources", [(), ("ENV",)], ids=["config file", "ENV"])
@pytest.mark.parametrize(
    ("name", "setting"),
    [
        ("PROFILE_PAHT", "profile_path"),
        ("STARTDATE", "start_date"),
    ],
)
def test_variable_that_resembles_a_setting_is_a_warning(guesses, sources, name, setting):
    assert guesses(name, sources=sources) == [setting]


def test_misspelt_variable_in_dotenv_is_a_warning(guesses, tmp_path):
    (tmp_path / ".env").write_text(f"{ENV_PREFIX}STARTDATE=x")
    assert guesses(sources=["ENV"]) == ["start_date"]


def test_variables_that_meltano_exports_raise_no_warning(guesses):
    settings = [name.upper() for name in TapAtlassianDatalake.setting_names()]
    keys = ["STREAM_MAPS_A", "STREAM_MAP_CONFIG_SALT", "FAKER_CONFIG_SEED", "PROFILE_ENDPOINT"]
    extras = ["_SCHEMA", "_SELECT", "_STATE", "_LOAD_SCHEMA", "LOGLEVEL"]
    names = [*settings, *keys, *extras]
    assert guesses(*(plugin + name for plugin in ("", "EU_", "_EU_") for name in names)) == []


def test_controls_in_names_and_server_messages_are_escaped_in_every_log_line(share):
    add_files(share, f"table{CONTROLS}\nforged", files=1)
    add_files(share, "refused", files=1)
    serve(share, {f"column{CONTROLS}": ["text"]}, {f"column{CONTROLS}": "long"})
    body = json.dumps({"message": f"message{CONTROLS}"})
    share.always(faults.status(400, body=body), faults.query_of("refused"))

    log = sync(share, env={"LOGLEVEL": "debug"}).stderr

    assert log.replace("\n", "").isprintable()
    assert "\nforged" not in log
    for source in ("table", "column", "message"):
        assert source + ESCAPED in log
