"""deploy/dagster, on real Dagster's multi-process executor, through Meltano, into PostgreSQL."""

import json
import shlex
from collections import Counter

import fsspec
import psutil
import pytest

from tests.dbt.running import preloaded_dbt
from tests.deploy.deployment import Deployment
from tests.docs.pages import code_blocks, page
from tests.e2e.copies import live_in_postgres
from tests.e2e.interruptions import watch_writes
from tests.e2e.packages import TIMEOUT_SECONDS
from tests.e2e.project import ARROW_LOADER, ARROW_TAP, MELTANO, POSTGRES, TAP
from tests.e2e.s3 import BUCKET
from tests.e2e.tables import add_things
from tests.emulators.environments import installed
from tests.support import faults

pytestmark = pytest.mark.extended

LOAD = ("job", "execute", "--job=load")
LOAD_AND_VERIFY = ("job", "execute", "--job=load_and_verify")
WORKERS = [f"load_things_{index}" for index in range(3)]
# As in a new container, each step finds the project as it was installed, and nothing else.
IN_A_NEW_FOLDER = """#!/bin/sh
folder={machines}/$PPID
mkdir "$folder" 2>/dev/null && cp {project}/meltano.yml {project}/.env "$folder"
cd "$folder" && exec {meltano} "$@"
"""


@pytest.fixture(scope="session")
def dagster(once):
    return installed(once, "dagster~=1.13.0", "dagster-k8s", "--compile-bytecode")


def checks(deployment):
    """For each check that has run, whether it passed."""
    events = deployment.events("ASSET_CHECK_EVALUATION")
    return [(event.step, " passed" in event.text) for event in events]


def test_tables_and_workers_load_at_once_and_dbt_waits_for_verify(
    dagster, project, installed_project, once, share, postgres
):
    tables = {name: add_things(share, name, rows_per_file=30) for name in ("things", "others")}
    preloaded_dbt(once, installed_project)
    (project.root / ".meltano/utilities").symlink_to(installed_project.root / ".meltano/utilities")
    deployment = Deployment(project, dagster, project.executable)
    deployment.edit("definitions.py", "workers={}", 'workers={"things": 3}')
    description = project.meltano("invoke", TAP, "--describe", "--json").ok()
    (deployment.folder / "tables.json").write_text(description.stdout)
    project.meltano("invoke", TAP, "--dbt", "transform").ok()

    # No download is answered until all four loads have asked for their table's one file.
    downloads = share.always(faults.hang(), on=faults.data_file)
    with deployment.launch(*LOAD_AND_VERIFY) as launch:
        deployment.wait_until(lambda: downloads.hits >= 4, launch)
        share.clear_faults()
        assert launch.wait(TIMEOUT_SECONDS) == 0, deployment.log

    for name, table in tables.items():
        assert live_in_postgres(postgres, name, table.schema) == table.live_rows()
        assert len(postgres.rows("atlassian_dbt", f"stg_{name}")) == 30
    assert sorted(checks(deployment)) == [
        ("atlassian__others_verify", True),
        ("atlassian__things_verify", True),
    ]
    assert deployment.events("STEP_START")[-1].step == "atlassian_marts"
    summaries = project.root.glob("output/dagster/production/load_things_*/summary.json")
    sent = [json.loads(path.read_text())["streams"][0]["rows"] for path in summaries]
    assert (len(sent), sum(sent)) == (3, 30)
    assert all(sent)

    project.configure(TAP, check_copy=False)  # It would mend the damage before the check.
    postgres.query("UPDATE atlassian.others SET name = 'damaged'")
    selection = ("asset", "materialize", "--select=atlassian/others,atlassian_marts")
    with deployment.launch(*selection) as launch:
        assert launch.wait(TIMEOUT_SECONDS) != 0, deployment.log

    assert checks(deployment)[2:] == [("atlassian__others_verify", False)]
    assert "30 different rows" in deployment.log
    assert Counter(event.step for event in deployment.events("STEP_START"))["atlassian_marts"] == 1


def test_killed_step_is_retried_and_two_launches_never_share_a_state_on_s3(
    dagster, project, share, postgres, s3, tmp_path
):
    things, schema = add_things(share, files=2, rows_per_file=30), "atlassian_arrow_production"
    bucket = f"{BUCKET}/{postgres.name}"
    project.configure("meltano", state_backend_uri=f"s3://{bucket}/state")
    project.configure(TAP, ledger_path=f"s3://{bucket}/ledger")
    keys = {"access_key_id": s3["key"], "secret_access_key": s3["secret"]}
    project.configure("aws", endpoint_url=s3["endpoint_url"], **keys)
    project.configure(
        "meltano_state_backend_s3",
        endpoint_url=s3["endpoint_url"],
        **{f"aws_{name}": value for name, value in keys.items()},
    )
    (machines := tmp_path / "machines").mkdir()
    # Not the preloaded Meltano, whose plugins would not be the step's descendants.
    paths = {"machines": machines, "project": project.root, "meltano": MELTANO}
    meltano = tmp_path / "meltano"
    meltano.write_text(IN_A_NEW_FOLDER.format(**{k: shlex.quote(str(v)) for k, v in paths.items()}))
    meltano.chmod(0o755)
    deployment = Deployment(project, dagster, meltano)
    deployment.describe("things")
    for old, new in [
        ("workers={}", 'workers={"things": 3}'),
        (f'"{TAP}"', f'"{ARROW_TAP}"'),
        (f'"{POSTGRES}"', f'"{ARROW_LOADER}"'),
        ('PROJECT / "transform"', "None"),
    ]:
        deployment.edit("definitions.py", old, new)

    downloads = share.always(faults.hang(), on=faults.download_of(things.files[-1]))
    with deployment.launch(*LOAD) as first:
        deployment.wait_until(lambda: downloads.hits >= len(WORKERS), first)
        with deployment.launch(*LOAD) as second:
            deployment.wait_until(lambda: deployment.log.count("blocked by limit") >= 3, second)
            victim = deployment.events("STEP_START")[0]
            step = psutil.Process(victim.pid)
            pipeline = step.children(recursive=True)
            step.kill()
            deployment.wait_until(lambda: not any(map(is_alive, pipeline)), first)
            share.clear_faults()
            assert first.wait(TIMEOUT_SECONDS) == second.wait(TIMEOUT_SECONDS) == 0, deployment.log

    assert len(pipeline) >= 4  # The watcher, Meltano, the tap and the loader.
    assert [event.step for event in deployment.events("STEP_RESTARTED")] == [victim.step]
    starts, ends = ("STEP_START", "STEP_RESTARTED"), ("STEP_SUCCESS", "STEP_UP_FOR_RETRY")
    for worker in WORKERS:
        turns = [e.kind in starts for e in deployment.events(*starts, *ends) if e.step == worker]
        assert turns == [True, False] * (3 if worker == victim.step else 2)
    assert live_in_postgres(postgres, "things", things.schema, schema) == things.live_rows()

    share.clock.advance(hours=1)
    things.delete(1)
    things.put(2, name="edited")
    written = watch_writes(postgres, schema)
    with deployment.launch(*LOAD_AND_VERIFY) as launch:
        assert launch.wait(TIMEOUT_SECONDS) == 0, deployment.log

    assert written() == {2}
    assert live_in_postgres(postgres, "things", things.schema, schema) == things.live_rows()
    assert checks(deployment) == [("atlassian__things_verify", True)]
    assert len(fsspec.filesystem("s3", **s3).glob(f"{bucket}/state/*/state.json")) == len(WORKERS)
    assert len(list(machines.iterdir())) == 3 * len(WORKERS) + 2  # With the retry and the check.


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


SCHEDULES = """
import json
import dagster as dg
from definitions import defs

def tick(name):
    context = dg.build_schedule_context(instance, repository_def=defs.get_repository_def())
    return defs.resolve_schedule_def(name).evaluate_tick(context).run_requests

instance = dg.DagsterInstance.get()
job = defs.resolve_job_def("load")
before = len(tick("load_schedule"))
instance.create_run_for_job(job, status=dg.DagsterRunStatus.STARTED)
print(json.dumps({
    "runs": [before, len(tick("load_schedule")), len(tick("load_and_verify_schedule"))],
    "checks": [node.name for node in job.nodes if node.name.endswith("_verify")],
    "tags": list(job.tags.keys() & job.run_tags.keys()),
    "limits": instance.get_concurrency_config().run_queue_config.tag_concurrency_limits,
    "telemetry": instance.telemetry_enabled,
}))
"""


def test_schedule_skips_its_turn_while_its_job_runs(dagster, project):
    deployment = Deployment(project, dagster, project.executable)
    deployment.describe("things")

    found = json.loads(deployment.python(SCHEDULES).ok().stdout)

    assert found["runs"] == [1, 0, 1]
    assert [(tag["key"] in found["tags"], tag["limit"]) for tag in found["limits"]] == [(True, 1)]
    assert not found["checks"]
    assert not found["telemetry"]


# Waits for the pools to be free, and prints the run's status and how many runs hold a pool.
HELD = """
import time
import dagster as dg

instance, deadline = dg.DagsterInstance.get(), time.monotonic() + {seconds}
holders = instance.event_log_storage.get_concurrency_run_ids
while holders() and time.monotonic() < deadline:
    time.sleep(0.5)
print(instance.get_runs()[0].status.name, len(holders()))
"""


def test_daemon_ends_a_run_that_died_in_a_reboot(dagster, project, share):
    add_things(share)
    deployment = Deployment(project, dagster, project.executable)
    deployment.describe("things")
    deployment.edit("definitions.py", 'PROJECT / "transform"', "None")
    deployment.edit("definitions.py", "max_run_hours=6", "max_run_hours=0.001")
    downloads = share.always(faults.hang(), on=faults.data_file)
    with deployment.launch(*LOAD) as launch:
        deployment.wait_until(lambda: downloads.hits, launch)

    before = deployment.python(HELD.format(seconds=0)).ok().stdout
    with deployment.start("dagster-daemon", "run"):
        after = deployment.python(HELD.format(seconds=120)).ok().stdout

    assert (before.split(), after.split()) == (["STARTED", "1"], ["FAILURE", "0"])


def test_guides_executor_is_given_to_both_jobs(dagster, project):
    deployment = Deployment(project, dagster, project.executable)
    deployment.describe("things")
    (lines,) = code_blocks(page("guides/deploying.md"), "python")
    deployment.edit("definitions.py", "defs = ", f"{lines}\ndefs = ")
    deployment.edit("definitions.py", "executor=None", "executor=PODS")
    jobs = "map(defs.resolve_job_def, ['load', 'load_and_verify'])"

    run = deployment.python(
        f"from definitions import *; print(*(j.executor_def.name for j in {jobs}))"
    )

    assert run.ok().stdout.split() == ["k8s", "k8s"]


def test_workers_for_an_unknown_table_are_refused(dagster, project):
    deployment = Deployment(project, dagster, project.executable)
    deployment.describe("things")
    deployment.edit("definitions.py", "workers={}", 'workers={"thigns": 3}')

    assert "1 or more: ['thigns']" in deployment.python("import definitions").stderr


def test_table_that_has_left_the_share_fails_its_asset(dagster, project, share):
    add_things(share)
    deployment = Deployment(project, dagster, project.executable)
    deployment.describe("gone")

    with deployment.launch(*LOAD) as launch:
        assert launch.wait(TIMEOUT_SECONDS) != 0, deployment.log

    assert "gone is not shared or not selected" in deployment.log
    assert not deployment.events("ASSET_MATERIALIZATION")
