"""`masks` hides what its patterns match, in every way that rows are sent."""

import hashlib
import json

import pyarrow as pa
import pytest
import yaml

from tests.e2e.project import TAP, declared_plugin, plugin_in_production
from tests.singer.runs import ARI, load, properties, sync
from tests.support import catalog as catalogs
from tests.support.logs import logged, refusal
from tests.support.rows import row
from tests.support.target import Target

ADA = "ada@corp.example"
ACCOUNTS = "atlassian_account"
TEXT = pa.string()
PERSON = pa.struct({"id": pa.int64(), "email": TEXT, "note": TEXT})
COLUMNS = {"name": "string", "Email": "string", "note": "string", "age": "long"}
COLUMNS |= {"email_verified": "boolean"}
CONTENT = {"name": "Ada", "Email": ADA, "note": f"Ask {ADA}.", "age": 36, "email_verified": True}
MASKS = {"*.*email*": "sha256", "*.*": "redact_emails", "atlassian_account.name": "erase"}


def sha256(text):
    return hashlib.sha256(text.encode()).hexdigest()


MASKED = CONTENT | {"name": None, "Email": sha256(ADA), "note": "Ask [email]."}


def content(rows):
    return [{name: each[name] for name in COLUMNS} for each in rows]


@pytest.fixture
def accounts(share):
    table = share.add_table(ACCOUNTS, COLUMNS)
    table.add_file([row(1, **CONTENT), row(2, **dict.fromkeys(COLUMNS))])
    return table


@pytest.fixture
def ledger(tmp_path):
    return {
        "ledger_path": str(tmp_path / "ledger"),
        "emit_activate_version_messages": False,
        "target_load_method": "upsert",
    }


@pytest.mark.parametrize("way", ["records", "by row", "arrow", "parquet", "jsonl"])
def test_the_strongest_mask_wins_and_a_null_stays_null(share, accounts, tmp_path, way):
    batches = {"encoding": {"format": way}, "storage": {"root": str(tmp_path)}}
    ways = {"records": {}, "by row": {"stream_maps": {"*": {"__filter__": "age != 0"}}}}
    target = Target()

    load(share, target, masks=MASKS, **ways.get(way, {"batch_config": batches}))

    assert content(target.live_rows(ACCOUNTS)) == [MASKED, dict.fromkeys(COLUMNS)]


def test_masks_reach_text_at_any_depth(share):
    person = {"id": 1, "email": ADA, "note": f"cc {ADA}"}
    columns = {"owner": PERSON, "watchers": pa.list_(PERSON), "cc": pa.list_(pa.list_(TEXT))}
    columns |= dict.fromkeys(["roles", "secrets"], pa.map_(TEXT, TEXT))
    pairs = [(ADA, "admin"), ("bob@corp.example", ADA), ("team", None)]
    values = {"owner": person, "watchers": [person, None], "cc": [[ADA, None], None, []]}
    share.add_table("things", columns).add_file(
        [row(1, **values, roles=pairs, secrets=pairs[:1]), row(2)]
    )
    masks = {"*.*email*": "sha256", "*.*": "redact_emails", "things.secrets": "sha256"}

    first, second = sync(share, masks=masks | {"things.watchers.id": "erase"}).ok().records()

    masked = {"id": 1, "email": sha256(ADA), "note": "cc [email]"}
    assert {name: first[name] for name in columns} == {
        "owner": masked,
        "watchers": [masked | {"id": None}, None],
        "cc": [["[email]", None], None, []],
        "roles": {sha256(ADA): "admin", sha256("bob@corp.example"): "[email]", "team": None},
        "secrets": {sha256(ADA): sha256("admin")},
    }
    assert [second[name] for name in columns] == [None] * len(columns)


@pytest.mark.parametrize("action", ["erase", "sha256"])
def test_a_wildcard_leaves_keys_and_bookkeeping_alone(share, accounts, action):
    plain, masked = (sync(share, masks=m).ok().records()[0] for m in ({}, {"*.*": action}))

    changed = {name for name in plain if plain[name] != masked[name]}
    assert changed == (set(COLUMNS) if action == "erase" else {"name", "Email", "note"})


def test_maps_see_masked_values(share, accounts):
    for expression in ("Email", "Email and Email[:64]"):
        maps = {ACCOUNTS: {"login": expression}}
        assert sync(share, masks=MASKS, stream_maps=maps).ok().records()[0]["login"] == sha256(ADA)


def test_quoting_follows_redaction(share):
    share.add_table().add_file([row(1, name=f"=HYPERLINK({ADA})")])

    run = sync(share, masks={"*.*": ["quote_formulas", "redact_emails"]}).ok()

    assert run.records()[0]["name"] == "'=HYPERLINK([email])"


def test_a_new_mask_sends_the_rows_that_it_changes_and_no_others(share, accounts, ledger):
    share.add_table("others", {"size": "long"}).add_file([row(1, size=1)])
    target = Target()
    before = load(share, target, **ledger).state["bookmarks"]

    run = load(share, target, masks=MASKS, **ledger)

    assert content(run.records()) == [MASKED] == content(target.live_rows(ACCOUNTS))[:1]
    assert not load(share, target, masks=dict(reversed(MASKS.items())), **ledger).records()
    assert content(load(share, target, **ledger).records()) == [CONTENT]
    assert before["others"].get("stream_map") == run.state["bookmarks"]["others"].get("stream_map")


@pytest.mark.parametrize(
    ("column", "settings"), [("shard_id", {}), ("note", {"ledger_ignores": ["Note"]})]
)
def test_a_new_mask_overwrites_a_column_that_the_ledger_ignores(share, ledger, column, settings):
    share.add_table("things", {"note": "string"}).add_file([row(1) | {column: ADA}])
    target = Target()
    load(share, target, **ledger, **settings)

    load(share, target, masks={f"things.{column}": "redact_emails"}, **ledger, **settings)

    assert target.live_rows("things")[0][column] == "[email]"


@pytest.mark.parametrize("workers", [1, 2])
def test_hashing_the_key_replaces_the_rows_and_keeps_deletes(share, ledger, workers):
    table = share.add_table()
    table.add_file([row(n) for n in range(8)])
    target, states = Target(hard_delete=True, honours_activation=False), {}

    def run_all(**settings):
        for index in range(workers):
            turn = {"worker_count": workers, "worker_index": index}
            run = sync(share, state=states.get(index), **turn, **ledger, **settings).ok()
            target.load(run)
            states[index] = run.state

    run_all()
    run_all(masks={f"things.{ARI}": "sha256"})
    table.delete(3)
    table.remove(4)
    run_all(masks={f"things.{ARI}": "sha256"})

    keys = {each[ARI] for each in target.rows("things")}
    assert keys == {sha256(each[ARI]) for each in table.live_rows()}
    assert len(keys) == 6


@pytest.mark.parametrize(
    ("masks", "maps"),
    [
        ({f"things.{ARI}": "sha256"}, {}),
        ({"*.name": "sha256"}, {"things": {"id": "name", "__key_properties__": ["id"]}}),
    ],
)
def test_a_masked_key_is_refused_if_the_old_keys_would_stay(share, masks, maps):
    share.add_table().add_file([row(1, name="Ada")])
    settings = {"start_date": "2000-01-01", "stream_maps": maps}
    state = sync(share, **settings).ok().state

    assert "under their old keys" in refusal(sync(share, state=state, masks=masks, **settings))


def test_a_hashed_column_has_room_for_the_hash(share, accounts):
    catalog = catalogs.discover(share.config())
    catalogs.entry(catalog, ACCOUNTS)["schema"]["properties"]["Email"]["maxLength"] = 30

    run = sync(share, catalog=catalog, masks=MASKS).ok()

    assert properties(run, ACCOUNTS)["Email"]["maxLength"] == 64


@pytest.mark.parametrize(
    ("masks", "said"),
    [
        ({"*.email": "sha265"}, "Did you mean `sha256`?"),
        ({"*.email": "hash"}, "Did you mean `sha256`?"),
        ({"*.*": "redact"}, "Did you mean `redact_emails`?"),
        ({"*.email": None}, "Did you mean `erase`?"),
        ({"*.email": "__NULL__"}, "Did you mean `erase`?"),
        ({"*.email": []}, "The actions are erase, sha256"),
        ({"*": {"email": {}}}, "The actions are"),
        ({"email": "sha256"}, "Did you mean `*.email`"),
        ({"*": "redact_emails"}, "Did you mean `*.*`?"),
        ({"atlassian_account.emial": "erase"}, "Did you mean `atlassian_account.Email`?"),
        ({"account.email": "erase"}, "Did you mean `atlassian_account.email`?"),
        ({"accounts.*": "erase"}, "Did you mean `atlassian_account.*`?"),
        ({"atlasian_*.name": "erase"}, "Did you mean `atlassian_account.name`?"),
        ({"*.*emial*": "sha256"}, "Did you mean `*.Email`?"),
        ({"atlassian_account.name.first": "erase"}, "Did you mean `atlassian_account.name`?"),
        ({"users.salary": "erase"}, "--describe lists the columns"),
        ({"atlassian_account.age": "sha256"}, "holds no text. Write `erase`"),
        ({f"atlassian_account.{ARI}": "erase"}, "is in the key"),
        ({f"atlassian_account.{ARI}": "redact_emails"}, "Write `sha256`"),
        ({"atlassian_account.row_refreshed_at": "erase"}, "which version of a row is live"),
    ],
    ids=str,
)
def test_a_mistake_stops_the_run_and_says_what_was_meant(share, accounts, masks, said):
    run = sync(share, masks=masks)

    assert said in refusal(run)
    assert not run.messages


@pytest.mark.parametrize(
    ("condition", "is_refused"),
    [
        (f"age and Email != '{ADA}'", True),
        ("name is not None", True),
        (f"'{ADA}' not in (note or '')", True),
        (f"Email != '{sha256(ADA)}'", False),
        ("record['Email'] is None and note != 'x'", False),
    ],
)
def test_a_filter_may_not_look_for_what_a_mask_replaced(share, accounts, condition, is_refused):
    run = sync(share, masks=MASKS, stream_maps={ACCOUNTS: {"__filter__": condition}})

    if is_refused:
        assert "after a mask has changed it" in refusal(run)
    else:
        assert content(run.ok().records()) == [dict.fromkeys(COLUMNS)]


@pytest.mark.parametrize(
    ("masks", "warning"),
    [
        ({"*.*phone*": "sha256"}, "`*.*phone*` matches no column"),
        ({"*.age": "sha256"}, "holds no text. To hide it, add `atlassian_account.age: erase`"),
        ({"*.name": "erase"}, "is in the key. To hide it, add `atlassian_account.name: sha256`"),
        ({"*.name": "erase", "atlassian_account.name": "sha256"}, None),
        ({"*.*email*": "sha256", "*.*": "redact_emails"}, None),
    ],
    ids=str,
)
def test_a_wildcard_that_does_less_than_it_says_is_a_warning(share, masks, warning):
    share.add_table(ACCOUNTS, COLUMNS).add_file([row(1, **CONTENT)])
    catalog = catalogs.set_key(catalogs.discover(share.config()), ACCOUNTS, ["name"])

    warnings = logged(sync(share, catalog=catalog, masks=masks).ok(), "WARNING")

    assert warning in warnings if warning else "mask" not in warnings


def test_a_deselected_table_or_column_is_still_real(share, accounts):
    share.add_table().put(1)
    catalog = catalogs.discover(share.config())

    for chosen in (
        catalogs.deselect_stream(catalog, ACCOUNTS),
        catalogs.deselect_column(catalog, ACCOUNTS, "name"),
    ):
        run = sync(share, catalog=chosen, masks={"atlassian_account.name": "erase"}).ok()
        assert "mask" not in logged(run, "WARNING")


@pytest.mark.parametrize("source", ["meltano.yml", "a variable", "an environment"])
def test_masks_pass_through_meltano_which_drops_keys_with_dots(project, share, accounts, source):
    owner = {"id": 1, "email": "Ada", "note": "Ada"}
    share.add_table("things", {"e.mail": "string", "owner": PERSON}).add_file(
        [row(1, owner=owner, **{"e.mail": "Ada"})]
    )
    masks = MASKS | {"things.e.mail": "erase", "things.owner.id": "erase", "things.owner": "sha256"}
    if source == "meltano.yml":
        declared_plugin(project.definition, TAP)["config"]["masks"] = masks
    elif source == "a variable":
        project.configure(TAP, masks=masks)
    else:
        plugin_in_production(project.definition, TAP)["config"]["masks"] = masks
    project.add("extractors", name="heir", inherit_from=TAP)
    (project.root / "meltano.yml").write_text(yaml.safe_dump(project.definition, sort_keys=False))

    messages = map(json.loads, project.meltano("invoke", "heir").ok().stdout.splitlines())

    sent = {each["stream"]: each["record"] for each in reversed([*messages]) if "record" in each}
    assert content([sent[ACCOUNTS]]) == [MASKED]
    assert sent["things"]["e.mail"] is None
    assert sent["things"]["owner"] == {"id": None, "email": sha256("Ada"), "note": sha256("Ada")}
