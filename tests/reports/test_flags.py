"""What holds for all four reports."""

import itertools
import json
import re
import signal

import pytest

from tests.reports.running import rows_of, tap
from tests.support import catalog, faults
from tests.support.process import run_tap_inline, start_tap
from tests.support.rows import NOW, row

FLAGS = ("--check", "--plan", "--audit", "--views")
every_report = pytest.mark.parametrize("flag", FLAGS)


@pytest.fixture
def two_tables(share):
    for name in ("first", "second"):
        share.add_table(name).append([row(1, name="private words")])


@every_report
def test_json_is_one_object_with_a_row_for_each_stream(share, two_tables, flag):
    run = tap(share, flag, "--json").ok()

    assert (run.json["ok"], run.json["error"]) == (True, None)
    assert list(rows_of(run)) == ["first", "second"]


@every_report
@pytest.mark.parametrize("form", [(), ("--json",)])
def test_report_shows_no_message_row_token_or_link(share, two_tables, flag, form, tmp_path):
    batch_config = {"encoding": {"format": "jsonl"}, "storage": {"root": str(tmp_path)}}

    run = tap(share, flag, *form, batch_config=batch_config).ok()

    for hidden in ('"type"', "private words", "ari:cloud", share.token, ".parquet"):
        assert hidden not in run.stdout + run.stderr
    assert not list(tmp_path.iterdir())


@every_report
def test_deselected_and_unmapped_streams_are_left_out(share, two_tables, flag):
    share.add_table("third")
    chosen = catalog.deselect_stream(catalog.discover(share.config()), "first")

    run = tap(share, flag, "--json", catalog=chosen, stream_maps={"third": None}).ok()

    assert list(rows_of(run)) == ["second"]


@every_report
def test_failing_table_stays_in_its_row(share, two_tables, flag):
    share.always(faults.status(404), on=lambda request: "first" in request.segments)

    as_json, as_text = tap(share, flag, "--json"), tap(share, flag)

    assert (as_json.exit_code, as_text.exit_code) == (1, 1)
    first, second = rows_of(as_json).values()
    assert "404" in first["error"]
    assert second["error"] is None
    assert first.keys() == second.keys()
    (line,) = re.findall(r".*\b404\b.*", as_text.stdout + as_text.stderr)
    assert "first failed" in line
    assert "second" in as_text.stdout
    assert "1 of 2 tables failed: first." in as_json.stderr


@every_report
@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        ({"lookback_minutes": "soon"}, "lookback_minutes"),
        ({"start_date": "yesterday"}, "start_date"),
        ({"state": {"bookmarks": 7}}, "bookmarks"),
        ({"catalog": b"{"}, "--catalog"),
        ({"shares": ["typo"]}, "typo"),
        ({"stream_maps": {"first": {"__alias__": 1}}}, "stream"),
    ],
)
def test_json_is_one_object_when_nothing_can_start(share, two_tables, flag, inputs, cause):
    run = tap(share, flag, "--json", **inputs)

    assert run.exit_code == 1
    assert (run.json["ok"], run.json["streams"]) == (False, [])
    assert cause in run.json["error"]
    assert run.json.get("credentials", {}).get("ok") is not False
    assert "Traceback" not in run.stderr


def test_fault_in_the_tap_is_reported_without_its_signed_link(share, two_tables, monkeypatch):
    def explode(*_, **__):
        link = "https://storage.invalid/file?" + "sig=" + "abcdef"
        raise RuntimeError(link)

    monkeypatch.setattr("tap_atlassian_datalake.commands.plan.list_snapshot", explode)

    run = tap(share, "--plan", "--json")

    assert run.exit_code == 1
    assert "RuntimeError" in run.json["error"]
    assert "sig=abcdef" not in run.stdout + run.stderr


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_stopped_report_exits_with_its_signal_and_one_object(share, two_tables, number):
    gate = faults.Gate()
    share.inject(gate, on=faults.data_file, skip=1)
    with start_tap(share.config(), "--audit", "--json") as running:
        gate.wait_until_reached()
        run = running.finish(number)

    assert run.exit_code == 128 + number
    assert run.json == {"ok": False, "error": f"Stopped by {number.name}.", "streams": []}


def test_flags_work_in_any_order(share, two_tables, tmp_path):
    inputs = {
        "config": share.config(),
        "state": tap(share).ok().state,
        "catalog": catalog.deselect_stream(catalog.discover(share.config()), "first"),
    }
    groups = [("--plan", "--json")]
    for name, content in inputs.items():
        (tmp_path / name).write_text(json.dumps(content))
        groups.append((f"--{name}", tmp_path / name))

    for order in itertools.permutations(groups):
        run = run_tap_inline(None, *itertools.chain(*order), now=NOW).ok()
        assert [(r["stream"], r["mode"]) for r in run.json["streams"]] == [
            ("second", "incremental")
        ]


@pytest.mark.parametrize(
    "flags",
    [
        *itertools.combinations(FLAGS, 2),
        *itertools.product(FLAGS, ("--discover", "--test", "--test=schema", "--about")),
        ("--json",),
        ("--json", "--discover"),
    ],
    ids=" ".join,
)
def test_contradicting_flags_are_refused_before_any_request(share, flags):
    run = tap(share, *flags)

    assert (run.exit_code, run.stdout, share.requests) == (2, "", [])
    assert flags[0] in run.stderr.splitlines()[-1]


@pytest.mark.parametrize("flag", ["--state", "--catalog"])
def test_empty_path_from_an_unset_variable_is_refused(share, two_tables, flag):
    run = tap(share, flag, "")

    assert (run.exit_code, run.stdout) == (1, "")
    assert flag in run.stderr


@pytest.mark.parametrize("flag", ["--check", "--plan", "--audit"])
def test_sample_share_fits_in_100_columns(flag):
    run = run_tap_inline({"demo": True}, flag, now=NOW).ok()

    lines = [line for line in run.stdout.splitlines() if not line.startswith("SELECT")]
    assert len(lines) > 10
    assert max(map(len, lines)) <= 100


@pytest.mark.parametrize("flag", ["--check", "--plan", "--audit"])
def test_name_cannot_send_controls_to_the_terminal(share, flag):
    share.add_table("red\x1b[31m")

    run = tap(share, flag).ok()

    assert "\x1b" not in run.stdout
    assert r"red\x1b[31m" in run.stdout
