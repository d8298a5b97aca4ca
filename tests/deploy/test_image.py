"""The Dockerfile's steps, replayed without Docker, and the job that they install."""

import json
import re
from datetime import datetime, timedelta, timezone

import pytest

from tests.deploy.image import IS_ROOT, build, instructions
from tests.docs.pages import code_blocks, page
from tests.e2e.copies import live_in_postgres
from tests.e2e.packages import REPOSITORY, clone_work_tree
from tests.e2e.s3 import BUCKET
from tests.e2e.tables import add_things

CREDENTIALS = (".env", "credentials.share", "deploy/dagster/.env", "loaders/other.share")


def _build(folder):
    context = clone_work_tree(folder / "clone")
    for name in CREDENTIALS:
        (context / name).write_text("secret")
    return build(context, folder)


def guides_variables(share, postgres, s3):
    """The guide's variables for PostgreSQL alone and for S3, with this test's servers in them."""
    texts = code_blocks(page("guides/deploying.md"), "dotenv")[:2]
    for old, new in {
        "loader:secret@database.example.com/warehouse": (
            f"postgres:s3cret@127.0.0.1:{postgres.port}/{postgres.name}"
        ),
        "my-bucket": f"{BUCKET}/{postgres.name}",
        "my-key": s3["key"],
        "my-secret": s3["secret"],
    }.items():
        texts = [text.replace(old, new) for text in texts]
    alone, bucket = (dict(line.split("=", 1) for line in text.splitlines()) for text in texts)
    servers = {f"TARGET_POSTGRES_{k.upper()}": str(v) for k, v in postgres.settings.items()}
    servers["TAP_ATLASSIAN_DATALAKE_PROFILE"] = json.dumps(share.profile)
    assert servers.keys() <= alone.keys()
    return alone | servers, bucket | servers | {"AWS_ENDPOINT_URL": s3["endpoint_url"]}


def test_base_image_is_pinned_and_the_user_is_not_root():
    steps = dict(instructions())
    assert re.fullmatch(r"python:3\.\d+\.\d+-slim-\w+", steps["FROM"])
    assert int(steps["USER"].split(":")[0]) > 0


# One test, as its containers share the replay's folder.
@pytest.mark.extended
def test_containers_keep_the_copy_with_postgres_alone_or_with_s3(once, share, postgres, s3):
    image = once.make("image", _build)
    pins = re.findall(r"(?m)^\S+==\S+", (REPOSITORY / "deploy/docker/constraints.txt").read_text())
    installed = {
        "==".join(path.stem.lower().replace(".", "_").split("-"))
        for path in image.project.glob("**/site-packages/*.dist-info")
    }
    unpinned = installed - {re.sub(r"[-.]", "_", pin) for pin in pins}
    ours = {"tap_atlassian_datalake", "atlassian_datalake_loader_patches"}
    assert {name.partition("==")[0] for name in unpinned} == ours
    assert not [name for name in CREDENTIALS if (image.project / name).exists()]
    if IS_ROOT:
        assert "Permission denied" in image.run("touch", "meltano.yml").stderr

    image.run("meltano", "--environment=demo", "invoke", "tap-atlassian-datalake", "--check").ok()
    refused = image.run()
    assert refused.exit_code != 0
    assert "MELTANO_DATABASE_URI" in refused.stderr

    share.clock.now = datetime.now(timezone.utc) - timedelta(days=3)
    things, (alone, with_s3) = add_things(share), guides_variables(share, postgres, s3)
    postgres.query("CREATE SCHEMA meltano")
    image.run(**alone).ok()
    share.clock.advance(hours=1)
    things.delete(1)
    second = image.run(**alone).ok()

    assert "0 rows and 1 delete sent" in second.stderr
    assert "s3cret" not in second.stderr
    assert live_in_postgres(postgres, "things", things.schema) == things.live_rows()
    assert postgres.rows("meltano", "state")
    assert postgres.rows("atlassian_ledger", "files")

    fast = ("tap-atlassian-datalake-arrow", "target-postgres-arrow")
    image.run("sh", "deploy/docker/run.sh", *fast, **with_s3).ok()
    schema = "atlassian_arrow_production"
    assert live_in_postgres(postgres, "things", things.schema, schema) == things.live_rows()
