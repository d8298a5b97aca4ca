"""Lists of tables and of files: pages, cuts and limits."""

import json

import pytest

from tap_atlassian_datalake.parsing import MAX_NESTING
from tap_atlassian_datalake.sharing.protocol import MAX_LINE_BYTES
from tests.sharing.checks import add_files, assert_copies, sync
from tests.support import faults
from tests.support.logs import failure
from tests.support.process import run_tap_inline
from tests.support.target import Target

BROKEN_LISTS = {
    "cut": (faults.cut_file_list(2), "cut short before its end-of-stream action"),
    "cut-to-nothing": (faults.edit_body(lambda _: b""), "cut short"),
    "cut-in-a-line": (faults.edit_body(lambda body: body[:-300]), "cut short or damaged"),
    "error": (faults.end_in_error("Executor lost."), "ended in an error: Executor lost"),
    "bare-status": (faults.end_in_error(None, httpStatusErrorCode=500), "in an error: 500"),
}


def streams(share, **settings):
    catalog = run_tap_inline(share.config(**settings), "--discover").ok().json
    return sorted(stream["tap_stream_id"] for stream in catalog["streams"])


def with_line(line):
    """Add a line after the protocol's."""
    return faults.edit_body(lambda body: body.replace(b"\n", b"\n" + line + b"\n", 1))


@pytest.fixture
def three_schemas(share):
    for place in ("Sales.eu.a", "Sales.us.b", "ops.EU.c"):
        at, schema, name = place.split(".")
        share.add_table(name, share=at, schema=schema)


@pytest.mark.parametrize("kind", BROKEN_LISTS)
def test_broken_file_list_is_asked_for_again(share, table, kind):
    share.inject(BROKEN_LISTS[kind][0], faults.query)
    assert len(assert_copies(share, table).records()) == 6


@pytest.mark.parametrize("kind", BROKEN_LISTS)
def test_file_list_that_stays_broken_fails_the_table_and_removes_nothing(share, table, kind):
    target = Target(hard_delete=True)
    sync(share, target).ok()
    target.state = None
    fault, cause = BROKEN_LISTS[kind]
    share.always(fault, faults.query)
    assert cause in failure(sync(share, target, max_retries=1), "things")
    assert target.live_rows("things") == table.live_rows()


def test_server_that_promises_no_end_action_needs_none(share, table):
    share.always(faults.ignore_capabilities, faults.api)
    share.always(faults.no_refresh_tokens, faults.query)
    assert_copies(share, table)


def test_metadata_needs_no_end_action(share, table):
    share.always(faults.cut_file_list(0), faults.metadata)
    assert_copies(share, table, max_retries=0)


def test_pages_of_a_file_list_are_followed_and_retried_one_by_one(share, table):
    share.inject(faults.cut_file_list(0), faults.query, skip=1)
    share.always(faults.paged_query(1), faults.query)
    assert len(assert_copies(share, table).records()) == 6
    assert len(share.requests_to(faults.query)) == 4


def test_pages_are_followed_on_an_incremental_run_with_its_hint(share, table):
    target = Target(hard_delete=True)
    sync(share, target).ok()
    share.clock.advance(hours=1)
    table.put(7)
    table.delete(0)
    share.requests.clear()
    share.always(faults.paged_query(1), faults.query)
    assert_copies(share, table, target, full_resync_days=1)
    assert all("jsonPredicateHints" in each.json for each in share.requests_to(faults.query))


@pytest.mark.parametrize(
    ("place", "subject"), [(faults.listing, "The run"), (faults.query, "things")]
)
def test_page_token_that_repeats_is_refused(share, table, place, subject):
    injection = share.always(faults.repeat_page_token, place)
    assert "repeated a page token" in failure(sync(share), subject)
    assert injection.hits == 2


def test_two_files_under_one_id_are_refused_and_not_merged(share, table):
    def same_id(actions):
        for action in actions:
            action.get("file", {}).update(id="same", size=1)
        return actions

    share.always(faults.edit_actions(same_id), faults.query)
    assert "two files have the same id" in failure(sync(share), "things")


def test_file_listed_twice_is_read_once(share, table):
    share.always(faults.edit_actions(lambda actions: actions[:3] + actions[2:]), faults.query)
    assert len(assert_copies(share, table).records()) == 6


@pytest.mark.parametrize("line", [b"", b"\r", '{"news": "a\u2028b\x85c"}'.encode()])
def test_blank_line_or_unknown_action_is_passed_over(share, table, line):
    share.always(with_line(line), faults.query)
    assert_copies(share, table, max_retries=0)


@pytest.mark.parametrize(
    ("depth", "width", "cause"),
    [
        (1, MAX_LINE_BYTES, "over the limit of 16 MiB"),
        (MAX_NESTING, 0, "nests more than 200 levels"),
        (100_000, 0, "nests more than 200 levels"),
    ],
)
def test_line_past_a_limit_is_refused_without_a_retry(share, table, depth, width, cause):
    line = b'{"x":' + b"[" * depth + b" " * width + b"]" * depth + b"}"
    injection = share.always(with_line(line), faults.query)
    assert cause in failure(sync(share), "things")
    assert injection.hits == 1


def test_schema_past_the_nesting_limit_fails_its_table(share, table):
    def deepen(actions):
        actions[1]["metaData"]["schemaString"] = "[" * 5000 + "]" * 5000
        return actions

    share.always(faults.edit_actions(deepen), faults.metadata)
    assert "nests more than 200 levels" in failure(sync(share), "things")


@pytest.mark.usefixtures("three_schemas")
def test_pages_of_shares_and_tables_are_followed(share):
    share.page_size = 1
    assert streams(share) == ["a", "b", "c"]


def test_empty_indented_page_with_an_odd_token_is_followed(share, table):
    token = "a+b/c= &é"
    page = json.dumps({"nextPageToken": token}, indent=2)

    def first_page_is_empty(request, respond):
        if request.parameters.get("pageToken") != token:
            return faults.status(200, body=page)(request, respond)
        return respond(type(request)("GET", request.path.partition("?")[0], request.headers))

    share.always(first_page_is_empty, faults.listing)
    assert streams(share) == ["things"]


def test_error_sent_as_a_list_is_not_taken_for_an_empty_share(share, table):
    share.always(faults.status(200, body='{"errorCode": "INTERNAL_ERROR"}'), faults.listing)
    assert "a list holds an error" in failure(sync(share))


def test_share_with_no_tables_is_a_warning(share):
    assert "The share has no tables" in sync(share).ok().stderr


@pytest.mark.usefixtures("three_schemas")
@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"shares": ["SALES"]}, ["a", "b"]),
        ({"schemas": ["Eu"]}, ["a", "c"]),
        ({"shares": ["sales"], "schemas": ["eu"]}, ["a"]),
        ({"shares": [], "schemas": []}, ["a", "b", "c"]),
    ],
)
def test_shares_and_schemas_are_matched_without_case(share, settings, expected):
    assert streams(share, **settings) == expected


@pytest.mark.usefixtures("three_schemas")
@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"shares": ["ops", "hr"]}, "`shares` names ['hr']"),
        ({"shares": ["ops"], "schemas": ["us"]}, "`schemas` names ['us']"),
    ],
)
def test_name_that_matches_nothing_is_an_error(share, settings, message):
    assert message in failure(sync(share, **settings))


@pytest.mark.parametrize("name", ["a b#c?d=e", "50%2F/x+y&z", "données 表", ".."])
def test_odd_characters_in_names_reach_the_server_whole(share, name):
    table = add_files(share, "things", files=0)
    table.put(1)
    share.drop_table("things")
    share.serve(name, table.snapshot, share=name, schema=name)
    target = Target()
    sync(share, target).ok()
    assert target.live_rows(name.replace(".", "_")) == table.live_rows()
    assert not any("/../" in request.path for request in share.requests)


def test_server_without_all_tables_is_listed_schema_by_schema(share, three_schemas):
    share.always(faults.status(404), lambda request: request.segments[-1] == "all-tables")
    assert streams(share) == ["a", "b", "c"]


def test_other_kinds_of_action_may_be_written_as_null(share, table):
    nulls = dict.fromkeys(("protocol", "metaData", "file", "add", "endStreamAction"))
    share.always(faults.edit_actions(lambda lines: [nulls | each for each in lines]), faults.query)
    assert_copies(share, table)


@pytest.mark.parametrize("listed", [2, 3])
def test_without_an_end_action_the_tables_file_count_shows_a_cut(share, table, listed):
    def cut_and_count(request, respond):
        count = faults.edit_body(
            lambda body: body.replace(b'"metaData": {', b'"metaData": {"numFiles": 3, ')
        )
        cut = faults.cut_file_list(listed, promised=False)
        return count(request, lambda same: cut(same, respond))

    share.always(cut_and_count, faults.query)
    if listed == 3:
        assert_copies(share, table)
    else:
        run = sync(share, max_retries=0)
        assert "cut short at 2 of the table's 3 files" in failure(run, "things")
        assert not run.of_type("ACTIVATE_VERSION")


@pytest.mark.parametrize(
    ("announced_in", "field", "refused"),
    [
        (faults.metadata, b'"schemaString"', faults.query),
        (faults.listing, b'"schema"', faults.metadata),
    ],
    ids=["metadata", "list of tables"],
)
def test_table_shared_only_as_a_directory_is_named_as_such(
    share, table, announced_in, field, refused
):
    modes = b'"accessModes": ["dir"], '

    def announce(body):
        return body.replace(field, modes + field).replace(
            b'"deltaMetadata"', modes + b'"deltaMetadata"'
        )

    share.always(faults.edit_body(announce), on=announced_in)
    assert_copies(share, table)

    share.always(faults.status(400), on=refused)
    run = sync(share)

    assert run.exit_code == 1
    assert "shared by directory access only" in run.stderr
    assert "still shared" not in run.stderr
