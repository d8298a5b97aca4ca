"""Structs and exclusions under Meltano's `select`."""

import json

import pyarrow as pa
import pytest

from tests.e2e.project import TAP, declared_plugin
from tests.singer.runs import sync
from tests.support import catalog as catalogs
from tests.support.logs import logged, refusal
from tests.support.rows import row

OWNER = pa.struct([("id", pa.int64()), ("contact", pa.struct([("email", pa.string())]))])
ADA = {"id": 1, "contact": {"email": "secret@example.com"}}


def add_owned(share, name):
    share.add_table(name, {"name": "string", "owner": OWNER}).add_file([row(1, owner=ADA)])


def test_struct_is_sent_as_meltanos_patterns_select_it(project, share):
    cases = {
        "whole": (["whole.owner"], ADA),
        "wild": (["wild.owner.*"], ADA),
        "inner": (["inner.owner.contact"], {"contact": ADA["contact"]}),
        "one": (["one.owner.id"], {"id": 1}),
        "but": (["but.owner", "!but.owner.contact"], {"id": 1}),
        "deep": (["deep.owner.*", "!d*.*.email"], {"id": 1, "contact": {}}),
        "rest": (["rest.*", "!rest.owner.contact.email"], {"id": 1, "contact": {}}),
        "bare": (["bare.*", "!bare.owner.*"], {}),
    }
    for name in cases:
        add_owned(share, name)
    patterns = [pattern for patterns, _ in cases.values() for pattern in patterns]
    declared_plugin(project.definition, TAP)["select"] = patterns
    project.save()

    run = project.meltano("invoke", TAP).ok()

    messages = map(json.loads, run.stdout.splitlines())
    sent = {each["stream"]: each["record"]["owner"] for each in messages if "record" in each}
    assert sent == {name: owner for name, (_, owner) in cases.items()}


@pytest.mark.parametrize("by_name", [False, True])
def test_member_deselected_by_hand_stays_out_of_a_selected_struct(share, by_name):
    add_owned(share, "things")
    catalog = catalogs.set_metadata(
        catalogs.discover(share.config()), "things", {"selected": True}, "owner"
    )
    catalog = catalogs.deselect_member(catalog, "things", "owner", "contact", "email")
    if by_name:
        catalog = catalogs.deselect_column(catalog, "things", "_sdc_deleted_at")

    run = sync(share, catalog=catalog).ok()

    assert run.records()[0]["owner"] == {"id": 1, "contact": {}}
    assert "no member of owner.contact is selected" in logged(run, "WARNING")


@pytest.mark.parametrize(
    ("patterns", "sent"),
    [
        ("", {}),
        ('["*.*"]', {}),
        ('["things.owner"]', ADA),
        ('["things.owner", "!things.owner.contact"]', {"id": 1}),
    ],
    ids=["outside Meltano", "Meltano's `catalog`", "by name", "with an exclusion"],
)
def test_deselected_members_are_sent_only_if_the_patterns_passed_them_over(
    share, monkeypatch, patterns, sent
):
    monkeypatch.setenv("MELTANO_EXTRACT__SELECT", patterns)
    add_owned(share, "things")
    catalog = catalogs.deselect_column(
        catalogs.discover(share.config()), "things", "_sdc_deleted_at"
    )
    catalog = catalogs.set_metadata(catalog, "things", {"selected": True}, "owner")
    for member in (["id"], ["contact"], ["contact", "email"]):
        catalog = catalogs.deselect_member(catalog, "things", "owner", *member)

    assert sync(share, catalog=catalog).ok().records()[0]["owner"] == sent


def test_column_with_a_dot_is_refused_until_a_rule_leaves_it_out(project, share):
    share.add_table("jira_issue", {"e.mail": "string"}).add_file([row(1, **{"e.mail": "secret"})])
    patterns = declared_plugin(project.definition, TAP)["select"] = ["*.*", "!jira_issue.e.mail"]
    project.save()
    refused = project.meltano("invoke", TAP)
    patterns.append("!jira_issue.e?mail")
    project.save()

    run = project.meltano("invoke", TAP).ok()

    assert "Add `!jira_issue.e?mail`" in refused.stderr
    assert '"RECORD"' in run.stdout
    assert "secret" not in refused.stdout + run.stdout


@pytest.mark.parametrize(
    ("rule", "settings", "said"),
    [
        (r"!jira_issue.e\.mail", {}, "Add `!jira_issue.e?mail`"),
        ("!*.Summary", {}, "Add `!jira_issue.summary`"),
        ("!JIRA_ISSUE", {}, "as Meltano minds case"),
        ("!jira_issue.sumary", {}, "Did you mean `!jira_issue.summary`?"),
        ("!issue.summary", {}, "Did you mean `!jira_issue.summary`?"),
        ("!jira_issue.watchers.id", {}, "Add the mask `jira_issue.watchers.id: erase`"),
        ("!jira_issue.login", {}, "Add the mask `jira_issue.login: sha256`"),
        ("!jira_issue.watchers.id", {"masks": {"jira_issue.watchers.id": "erase"}}, None),
        ("!*.Summary", {"stream_maps": {"*": {"summary": None}}}, None),
        ("!*.login", {}, None),
        # The catalog is older than these rules.
        ("!jira_issue.watchers", {}, None),
        ("!jira_issue", {}, None),
        ("!jira_issue.row_refreshed_at", {}, None),
        ("!confluence_page.body", {}, None),
    ],
    ids=str,
)
def test_exclusion_that_meltano_passed_over_is_refused(share, monkeypatch, rule, settings, said):
    columns = dict.fromkeys(["e.mail", "summary", "login"], "string")
    share.add_table("jira_issue", columns | {"watchers": pa.list_(OWNER)})
    catalog = catalogs.set_key(catalogs.discover(share.config()), "jira_issue", ["login"])
    monkeypatch.setenv("MELTANO_EXTRACT__SELECT", json.dumps(["*.*", rule]))

    run = sync(share, catalog=catalog, **settings)

    assert said in refusal(run) if said else run.exit_code == 0
