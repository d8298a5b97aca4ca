"""The pages on troubleshooting and limits say what the tap does."""

import ast
import re
from pathlib import Path

import pytest
import yaml

import tap_atlassian_datalake
from tap_atlassian_datalake import parsing
from tap_atlassian_datalake.delta import batch_sizes, reader, schema
from tap_atlassian_datalake.sharing import profile, protocol, transport
from tests.docs.pages import code_blocks, page
from tests.sharing.checks import sync
from tests.support.process import run_tap_inline


def yaml_example(name):
    (example,) = code_blocks(page(name), "yaml")
    return yaml.safe_load(example)


def test_quoted_messages_still_occur_in_the_source():
    texts = [
        node.value
        for path in Path(tap_atlassian_datalake.__file__).parent.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
    ]
    cells = re.findall(r"^\| (`.*?`) \|", page("guides/troubleshooting.md"), re.MULTILINE)
    quotes = re.findall(r"`(.*?)`", " ".join(cells))
    fragments = [fragment for quote in quotes for fragment in quote.split(" … ")]
    assert len(fragments) > 50
    assert [part for part in fragments if not any(part in text for text in texts)] == []


@pytest.mark.parametrize(
    "limit",
    [
        f"reply | {protocol.MAX_LINE_BYTES >> 20} MiB",
        f"file | {profile.MAX_PROFILE_BYTES >> 20} MiB",
        f"state | {parsing.MAX_NESTING} levels",
        f"type | {schema.MAX_TYPE_DEPTH} levels",
        f"column | {batch_sizes.MAX_VALUE_BYTES >> 20} MiB",
        f"retries | {transport.LONGEST_WAIT_SECONDS} s",
        f"up to {transport.LONGEST_RETRY_AFTER_SECONDS} s",
        f"target | {reader.READ_AHEAD_BYTES >> 20} MiB",
    ],
)
def test_stated_limit_is_the_one_in_force(limit):
    assert limit in page("reference/limits.md")


def test_wrong_command_line_exits_2():
    assert run_tap_inline(None, "--no-such-flag").exit_code == 2


def test_renaming_map_shortens_a_table_and_a_column(share):
    share.add_table("the_long_table_name").put(1)
    share.add_table("another_table", {"the_long_column_name": "string"}).put(
        1, the_long_column_name="kept"
    )
    run = sync(share, **yaml_example("guides/troubleshooting.md")).ok()
    assert len(run.records("short_table")) == 1
    (record,) = run.records("another_table")
    assert record["short_column"] == "kept"
    assert "the_long_column_name" not in record
