"""Stream maps that seem meant to hide a column either hide it or stop the run."""

from dataclasses import replace

import pyarrow as pa
import pytest

from tap_atlassian_datalake.errors import SettingsError
from tap_atlassian_datalake.singer.maps.build import build_maps
from tap_atlassian_datalake.singer.maps.checks import check_maps
from tests.e2e.project import TAP, declared_plugin
from tests.singer.runs import sync
from tests.singer.specs import spec_of
from tests.support import catalog as catalogs
from tests.support.logs import logged, refusal
from tests.support.rows import row

TEXT = pa.string()
OWNER = pa.struct([("phone", TEXT), ("name", TEXT)])
COLUMNS = {
    "issue": dict.fromkeys(["id", "summary", "email", "created_at", "data"], TEXT)
    | {"owner": OWNER, "watchers": pa.list_(pa.struct([("login", TEXT)]))}
    | {"row_refreshed_at": TEXT, "issue_id": TEXT},
    "account": dict.fromkeys(["id", "email", "name", "date", "postal_address", "Data"], TEXT),
}
HIDDEN = {"email": None}
FILTERED = {"__filter__": "id != '1'"}
COPY = {"__source__": "issue"}
FLATTEN = {"flattening_enabled": True, "flattening_max_depth": 1}


def check(maps, **settings):
    config = {"stream_maps": maps, **settings}
    specs = [spec_of(name, pa.schema(columns), ["id"]) for name, columns in COLUMNS.items()]
    mapped = [replace(spec, maps=build_maps(config, spec)[0]) for spec in specs]
    check_maps(config, [spec for spec in mapped if spec.maps], COLUMNS)


@pytest.mark.parametrize(
    ("maps", "named"),
    [
        # One map hides what another sends.
        ({"issue": {"summary": "md5(summary)"}, "*": HIDDEN}, "hides `summary` of issue"),
        ({"*": HIDDEN, "issue": {"summary": "md5(summary)"}}, "hides `email` of issue"),
        ({"i*": HIDDEN, "*e": {}}, "hides `email`"),
        ({"issue": HIDDEN, "i*": {"email": "email"}}, "hides `email`"),
        ({"issue": HIDDEN, "i*": {"mail": "_['email']", **HIDDEN}}, "hides `email`"),
        ({"issue": HIDDEN, "*": {"email": "email.lower() if email else None"}}, "hides `email`"),
        ({"issue": {"email": "md5(email)"}, "*": {"email": "str(self)"}}, "hides `email`"),
        ({"issue": None, "*": {}}, "Put `issue` last"),
        ({"*": {"id": "id", "__else__": None}, "issue": HIDDEN}, "hides `created_at`"),
        ({"issue": HIDDEN, "copy": COPY}, "but `copy` would send it"),
        ({"*": HIDDEN, "issue": None, "copy": COPY}, "but `copy` would send it"),
        # One map sends the rows that another filters out.
        ({"issue": FILTERED, "*": {}}, "Repeat the filter in `*`"),
        ({"issue": FILTERED, "*": {"__filter__": "id != '1' or email"}}, "Repeat the filter"),
        ({"*": FILTERED, "issue": HIDDEN}, "Give `issue` that `__filter__`"),
        ({"isue": FILTERED}, "under `issue`"),
        # A column's name.
        ({"issue": {"sumary": "summary[:3]"}}, "so `summary`"),
        ({"issue": {"emaill": "email.split('@')[1]"}}, "so `email`"),
        ({"issue": {"emal": "'hidden' if email else None"}}, "so `email`"),
        ({"issue": {"emails": "md5(email)"}}, "so `email`"),
        ({"issue": {"created_dt": "'hidden'"}}, "so `created_at`"),
        ({"issue": {"created_ta": "created_at[:4]"}}, "so `created_at`"),
        ({"issue": {"Summary": "md5(summary)"}}, "so `summary` would be sent"),
        ({"issue": {"sumary": "'hidden'"}}, "so `summary`"),
        ({"issue": {"Email": "id"}}, "so `email`"),
        ({"issue": {"emial": "id + '@example.com'"}}, "so `email`"),
        ({"issue": {"emial": "md5(id)"}}, "so `email`"),
        ({"issue": {"createdAt": "self[:4]"}}, "so `created_at`"),
        ({"*": {"emial": "__NULL__"}}, "so `email`"),
        ({"issue": {"e-mail ": None}}, "so `email`"),
        ({"issue": {"emaill": None}}, "so `email`"),
        ({"issue": {"emeil": None}}, "so `email`"),
        ({"issue": {"date": None}}, "so `data`"),
        ({"account": {"postl_adress": None}}, "so `postal_address`"),
        ({"account": {"*_address": None}}, "so `postal_address`"),
        ({"*": {"data": None}}, "column of account, so `Data`"),
        ({"copy": {**COPY, "Email": None}}, "so `email`"),
        ({"issue": {"emial": None}, "i*": {}}, "so `email`"),
        # A member's name.
        ({"issue": {"owner.phone": None}}, "so `owner.phone`"),
        ({"issue": {"owner__phone": None}}, "so `owner.phone`"),
        ({"issue": {"owner.phone": "md5(owner.phone)"}}, "so `owner.phone`"),
        ({"issue": {"owner.phone": "id"}}, "so `owner.phone`"),
        ({"*": {"phone": None}}, "so `owner.phone`"),
        ({"issue": {"watchers.login": None}}, "so `watchers.login`"),
        # A stream's name.
        ({"isue": HIDDEN}, "under `issue`"),
        ({"ISSUE": None}, "under `issue`"),
        ({"jira-issue": HIDDEN}, "under `issue`"),
        ({"jira.issue": HIDDEN}, "under `issue`"),
        ({"Acc*": HIDDEN}, "under `account`"),
        ({"acocu*": HIDDEN}, "under `account`"),
        ({"issue": {"__alias__": "ticket"}, "ticket": HIDDEN}, "under `issue`"),
        # An option's name.
        ({"issue": {"email": "__NUL__"}}, "Write `__NULL__`"),
        ({"issue": {"email": "null"}}, "Write `__NULL__`"),
        ({"issue": {"id": "id", "__else_": None}}, "Write `__else__`"),
        ({"issue": {"id": "id", "else": "__NULL__"}}, "Write `__else__`"),
        ({"issue": {"id": "id", "__else__": "__NUL__"}}, "is not supported"),
        ({"issue": {"__fitler__": "email is None"}}, "Write `__filter__`"),
        ({"issue": {"__key_property__": "id"}}, "Write `__key_properties__`"),
        ({"issue": {}, "_else_": None}, "Write `__else__`"),
        ({"issue": {}, "__esle__": None}, "is not expected"),
    ],
    ids=str,
)
def test_map_that_would_not_hide_is_refused(maps, named):
    with pytest.raises(SettingsError) as refused:
        check(maps)

    assert named in str(refused.value)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("owner__phone", {}),
        ("owner_x_phone", {"flattening_separator": "_x_"}),
        ("own__phone", {"flattening_max_key_length": 11}),
    ],
)
def test_flattened_name_cannot_be_removed_in_silence(name, settings):
    with pytest.raises(SettingsError, match="deselect the member"):
        check({"issue": {name: None}}, **FLATTEN, **settings)


@pytest.mark.parametrize(
    "maps",
    [
        {"issue": {"summary2": "summary[:2]", "id_hash": "md5(id)", "refreshed_at": "'now'"}},
        {"copy": {**COPY, "summary": "summary.upper()", "row_refreshed_at": None}},
        {"issue": {"summary_hash": "md5(summary)", "summary": None}},
        {"issue": {"summary_hash": "md5(summary)", "summary": "summary"}},
        {"issue": {"surrogate": "md5(email)", "__key_properties__": ["surrogate"]}},
        {"issue": {"date": "created_at[:10]", "data": "data"}},
        {"issue": {"created_on": "created_at[:10]", "source": "'jira'", "_source": "'jira'"}},
        {"issue": {"Summary": "md5(summary)", "summary": None}},
        {"issue": {"emails": "email.split()", "email": "email"}},
        {"issue": {"owner__phone": "owner['phone'] if owner else None", "Email": "email"}},
        {"*": {"date": None, "postal_address": None}},
        {"*": HIDDEN, "issue": {"email": "md5(self)"}},
        {"*": HIDDEN, "issue": {"email": "email"}},
        {"*": HIDDEN, "issue": {"id": "id", "__else__": None}},
        {"issue": HIDDEN, "*": {"email": "sha256(email) if email else None"}},
        {"issue": {"email": "email[:2]"}, "*": {"email": "email[:2]"}},
        {"*": None, "issue": {}},
        {"*": HIDDEN, "issue": None},
        {"issue": HIDDEN, "copy": {**COPY, "id": "id", "email": "email", "__else__": None}},
        {"issue": {"email": "email"}, "copy": {**COPY, **HIDDEN}},
        {"copy": {**COPY, "id": "id", "__else__": None}},
        {"issue": None, "copy": COPY},
        {"issue": {"created_dt": "created_at[:10]", "issue_ids": "str(issue_id)"}},
        {"issue": {"emails": "email.split()", "issue_uid": "str(issue_id)"}},
        {"issue": {"summary_n": "len(summary)"}},
        {"issue": FILTERED, "*": {"__filter__": 'email and id!="1"'}},
        {"issue": FILTERED, "*": None},
        {"*": FILTERED, "issue": {"__filter__": "True"}},
        {"issue": FILTERED, "copy": {**COPY, "__filter__": "id == '1'"}},
    ],
    ids=str,
)
def test_other_maps_pass_without_a_warning(maps, caplog):
    check(maps)

    assert not [record for record in caplog.records if record.levelname == "WARNING"]


@pytest.mark.parametrize(
    ("maps", "warning"),
    [
        ({"*": {"salary": None}}, "`*` removes `salary`, which is not a column"),
        ({"issue": {"emial": None, **HIDDEN}}, "removes `emial`, which is not a column"),
        ({"sprint": HIDDEN}, "`sprint` matches no stream"),
        ({"issues": {"salary": None}}, "`issues` matches no stream"),
        ({"*": {"name": None}}, "but `owner.name` is still sent"),
        ({"*": {"name": "'hidden'"}}, "but `owner.name` is still sent"),
        ({"issue": {"owner_phone": "None"}}, "but `owner.phone` is still sent"),
        ({"issue": {"owner.phnoe": "'hidden'"}}, "but `owner.phone` is still sent"),
        ({"issue": {"emal": "md5(id)"}}, "but `email` is still sent"),
        ({"issue": {"digest": "email and md5(email.lower())"}}, "masks `email`, which is also"),
        ({"issue": {"sumry": "'hidden'"}}, "but `summary` is still sent"),
        ({"issue": {"email_hash": "sha256(email)"}}, "masks `email`, which is also sent"),
        ({"copy": {**COPY, **HIDDEN}}, "masks `email`, which is also sent"),
        ({"issue": {}, "copy": {**COPY, "email": "md5(email)"}}, "masks `email`, which is also"),
        ({"issue": FILTERED, "copy": COPY}, "hides part of issue by its filter, but `copy` would"),
    ],
    ids=str,
)
def test_map_that_does_less_than_it_says_is_a_warning(maps, warning, caplog):
    check(maps)

    assert warning in caplog.text


def two_tables(share):
    share.add_table("a", {"date": "string"}).add_file([row(1)])
    share.add_table("b", {"data": "string", "email": "string"}).add_file([row(1, email="secret")])


def test_bad_map_stops_the_run_before_any_message_but_not_discovery(share):
    two_tables(share)
    maps = {"*": {"emial": "__NULL__"}}

    run = sync(share, stream_maps=maps)

    assert "so `email` would be sent" in refusal(run)
    assert not run.messages
    catalog = sync(share, "--discover", stream_maps=maps).ok().json
    sync(share, catalog=catalogs.deselect_column(catalog, "b", "email"), stream_maps=maps).ok()


@pytest.mark.parametrize("name", ["account", "Accounts", "account*", "atlassian"])
def test_map_under_part_of_a_streams_name_is_refused(share, name):
    share.add_table("atlassian_account", {"email": "string"}).add_file([row(1, email="secret")])

    run = sync(share, stream_maps={name: HIDDEN})

    assert "Put its rules under `atlassian_account`" in refusal(run)


def test_entry_that_meltano_drops_is_refused(project, share):
    share.add_table("things", {"e.mail": "string"}).add_file([row(1, **{"e.mail": "secret"})])

    def invoke(entries):
        declared_plugin(project.definition, TAP)["config"]["stream_maps"] = {"things": entries}
        project.save()
        return project.meltano("invoke", TAP)

    refused, run = invoke({"e.mail": None}), invoke({r"e\.mail": "__NULL__"}).ok()

    assert "Meltano did not pass on `things.e.mail`" in refused.stderr
    assert '"RECORD"' in run.stdout
    assert "secret" not in refused.stdout + run.stdout


def test_deselected_table_and_column_are_still_real(share):
    two_tables(share)
    catalog, maps = catalogs.discover(share.config()), {"*": {"data": None}, "b": {"data": None}}

    for chosen in (
        catalogs.deselect_stream(catalog, "b"),
        catalogs.deselect_column(catalog, "b", "data"),
    ):
        assert not logged(sync(share, catalog=chosen, stream_maps=maps).ok(), "WARNING")


@pytest.mark.parametrize(
    "expression", ["int(email)", "{'a': 'b'}[email]", "datetime.date.fromisoformat(email)"]
)
def test_map_that_fails_on_a_value_does_not_quote_it(share, expression):
    two_tables(share)

    run = sync(share, stream_maps={"b": {"email": expression}}, run_log=True)

    assert "could not be applied to a row" in refusal(run)
    assert "secret" not in run.stdout + run.stderr
