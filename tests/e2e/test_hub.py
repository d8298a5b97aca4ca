import json
import shlex

import pytest
from jsonschema import Draft7Validator
from referencing import Registry, Resource

from tests.e2e.hub import hub_definition, serving_hub
from tests.e2e.packages import REPOSITORY, run
from tests.e2e.project import MELTANO, TAP
from tests.support.sample import TABLE_NAMES

HUB_SCHEMAS = REPOSITORY.parent / "shared" / "data" / "hub-schemas" / "schemas"


@pytest.mark.skipif(not HUB_SCHEMAS.is_dir(), reason=f"the Hub's schemas are not in {HUB_SCHEMAS}")
def test_definition_meets_the_hubs_schema():
    def schema_at(path):
        # The schemas refer to each other by path, which their own ids do not match.
        return Resource.from_contents(json.loads(path.read_text()) | {"$id": path.as_uri()})

    registry = [schema_at(path) for path in HUB_SCHEMAS.rglob("*.json")] @ Registry()
    extractor = {"$ref": (HUB_SCHEMAS / "plugin_definitions" / "extractors.schema.json").as_uri()}
    validator = Draft7Validator(extractor, registry=registry)

    validator.validate(hub_definition())
    assert not validator.is_valid(hub_definition() | {"settings": [{"name": "x", "kind": "y"}]})


def test_meltano_installs_the_tap_from_its_definition(wheel, tmp_path):
    definition = hub_definition() | {"pip_url": shlex.quote(str(wheel))}
    (tmp_path / "meltano.yml").write_text("{}")

    with serving_hub(tmp_path / "hub", definition) as root:
        env = {"MELTANO_HUB_API_ROOT": root, "TAP_ATLASSIAN_DATALAKE_DEMO": "true"}
        run(MELTANO, "add", "--plugin-type=extractor", TAP, cwd=tmp_path, env=env).ok()
        sync = run(MELTANO, "invoke", TAP, cwd=tmp_path, env=env).ok()

    assert {record["stream"] for record in sync.of_type("RECORD")} == set(TABLE_NAMES)
