import json
from datetime import timedelta
from functools import reduce

import pytest
import yaml
from jsonschema import Draft7Validator
from referencing import Registry, Resource
from yamllint import linter
from yamllint.config import YamlLintConfig

from scripts.write_settings import kind_of, leaves
from tests.e2e.copies import live_in_postgres
from tests.e2e.hub import HUB_FILE, hub_definition, serving_hub
from tests.e2e.packages import REPOSITORY, run
from tests.e2e.project import POSTGRES, TAP, Project, declared_plugin, variable_for
from tests.e2e.sample import now
from tests.e2e.tables import add_things
from tests.support.process import run_tap_inline
from tests.support.rows import WORKSPACE
from tests.support.share import SCHEMA, SHARE
from tests.support.target import Target

HUB_SCHEMAS = REPOSITORY.parent / "shared" / "data" / "hub-schemas" / "schemas"
# Where meltano/hub's checks of a pull request differ from yamllint's defaults.
HUB_STYLE = {
    "key-ordering": "enable",
    "indentation": {"spaces": 2, "indent-sequences": False},
    "braces": {"forbid": "non-empty"},
    "document-start": {"present": False},
    "line-length": "disable",
    "truthy": "disable",
}


def test_definition_is_written_in_the_hubs_style():
    style = YamlLintConfig(json.dumps({"extends": "default", "rules": HUB_STYLE}))
    text = HUB_FILE.read_text()

    assert list(linter.run(text, style)) == []
    assert [problem.rule for problem in linter.run(f"{text}a: 1\n", style)] == ["key-ordering"]


@pytest.mark.skipif(not HUB_SCHEMAS.is_dir(), reason=f"the Hub's schemas are not in {HUB_SCHEMAS}")
def test_definition_meets_the_hubs_schema():
    def schema_at(path):
        # The schemas refer to each other by path, which their own ids do not match.
        return Resource.from_contents(json.loads(path.read_text()) | {"$id": path.as_uri()})

    registry = [schema_at(path) for path in HUB_SCHEMAS.rglob("*.json")] @ Registry()
    extractor = {"$ref": (HUB_SCHEMAS / "plugin_definitions" / "extractors.schema.json").as_uri()}
    validator = Draft7Validator(extractor, registry=registry)

    definition = hub_definition()
    del definition["use_cached_catalog"]  # See the comment beside it.
    validator.validate(definition)
    assert not validator.is_valid(definition | {"settings": [{"name": "x", "kind": "y"}]})


@pytest.fixture
def from_hub(installed_project, tmp_path):
    """A new project, to which the tap was added from a stand-in for the Hub."""
    pip_url = declared_plugin(installed_project.definition, TAP)["pip_url"]
    project = installed_project.copy(tmp_path / "project")
    (project.root / "meltano.yml").write_text("{}")
    with serving_hub(tmp_path / "hub", hub_definition() | {"pip_url": pip_url}) as root:
        adding = (project.executable, "add", "--no-install", "--plugin-type=extractor", TAP)
        run(*adding, cwd=project.root, env={"MELTANO_HUB_API_ROOT": root}).ok()
    definition = yaml.safe_load((project.root / "meltano.yml").read_text())
    definition["environments"] = [{"name": "production"}]
    return Project(project.root, definition, project.executable)


@pytest.mark.extended
def test_hubs_defaults_load_a_new_table_and_keep_times_in_utc(from_hub, share, postgres):
    # The test server's zone is New York, and this loader is given no other.
    loader = {"namespace": "stock", "pip_url": "unused", "executable": POSTGRES}
    settings = {**postgres.settings, "default_target_schema": "atlassian"}
    from_hub.definition["plugins"]["loaders"] = [{"name": POSTGRES, **loader, "config": settings}]
    from_hub.save()
    from_hub.configure(TAP, **share.config())
    share.clock.now = now() - timedelta(days=1)
    add_things(share)
    from_hub.run("--no-install")

    later = add_things(share, "later")
    from_hub.run("--no-install")

    assert live_in_postgres(postgres, "later", later.schema) == later.live_rows()


@pytest.mark.extended
def test_every_setting_of_the_hubs_definition_works_from_the_environment(from_hub, share):
    add_things(share)

    about = run_tap_inline(None, "--about", "--format=json").ok().json
    texts = {name: example(name, rules) for name, rules in leaves(about["settings"])} | {
        "profile": json.dumps(share.profile),
        "profile_path": "",  # The tap takes only one source.
        "demo": "false",
        "worker_count": "1",
        "worker_index": "0",
        "shares": json.dumps([SHARE]),
        "schemas": json.dumps([SCHEMA]),
        "workspace_ids": json.dumps([WORKSPACE]),
        "masks": json.dumps({"*": {"*": "redact_emails"}}),
        "stream_maps": json.dumps({"things": {"name": "config['mask']"}}),
        "stream_map_config": json.dumps({"mask": "hidden"}),
        "batch_config.encoding.format": "jsonl",
        "batch_config.storage.params": json.dumps({"auto_mkdir": True}),
        "faker_config.locale": "en_GB",
    }
    env = {variable_for(TAP, name): text for name, text in texts.items()}

    def invoke(*options):
        command = (from_hub.executable, "invoke", "--no-install", *options, TAP)
        return run(*command, cwd=from_hub.root, env=env).ok()

    given = invoke("--dump=config").json
    for name, text in texts.items():
        value = reduce(dict.get, name.split("."), given)
        assert (value if isinstance(value, str) else json.dumps(value)) == text, name
    target = Target()
    target.load(invoke())
    assert [row["name"] for row in target.live_rows("things")] == ["hidden"] * 5


def example(name, rules):
    """A value that the setting's schema allows, as text in a variable."""
    kind = kind_of(rules)
    examples = {
        "array": '["a"]',
        "boolean": "true",
        "date-time": "2020-01-01T00:00:00+00:00",
        "integer": "64",
        "number": "7.5",
        "string": name,  # If it is a path, one inside the project.
    }
    return rules["enum"][0] if "enum" in rules else examples.get(kind)
