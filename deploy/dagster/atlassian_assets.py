"""Dagster assets for a share: one for each table, checked by `--verify`, and dbt downstream."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import dagster as dg
from meltano_step import MeltanoStep, Pipeline

# A retry goes on from the saved state. First runs race to create a schema or a table, and the
# jitter keeps those that lost from racing again.
RETRIES = dg.RetryPolicy(max_retries=3, delay=30, jitter=dg.Jitter.PLUS_MINUS)
_UNFINISHED = [
    dg.DagsterRunStatus.QUEUED,
    dg.DagsterRunStatus.STARTING,
    dg.DagsterRunStatus.STARTED,
]


def build_definitions(
    pipeline: Pipeline,
    *,
    description: Path,
    workers: Mapping[str, int],
    dbt_project: Path | None,
    load_cron: str,
    verify_cron: str,
    max_run_hours: float = 6,
    executor: dg.ExecutorDefinition | None = None,
) -> dg.Definitions:
    """Define the assets, jobs and schedules. `description` holds `--describe --json`'s output."""
    tables = {table["stream"]: table for table in json.loads(description.read_bytes())["streams"]}
    if wrong := [name for name, count in workers.items() if name not in tables or count < 1]:
        raise ValueError(f"`workers` needs a table of {description} and 1 or more: {wrong}.")
    assets = [_table_asset(pipeline, tables[name], workers.get(name, 1)) for name in tables]
    if dbt_project:
        assets.append(_marts_asset(pipeline, dbt_project, list(tables)))
    everything = dg.AssetSelection.assets(*assets)
    schedules = [
        _schedule("load", everything.without_checks(), load_cron, max_run_hours),
        _schedule("load_and_verify", everything, verify_cron, max_run_hours),
    ]
    return dg.Definitions(
        assets=assets,
        asset_checks=[_verify_check(pipeline, name) for name in tables],
        schedules=schedules,
        executor=executor,
    )


def _key(stream: str) -> dg.AssetKey:
    return dg.AssetKey(["atlassian", stream])


def _table_asset(pipeline: Pipeline, table: Mapping[str, Any], count: int) -> dg.AssetsDefinition:
    """Define a table's asset, which is materialized when all of its workers have succeeded."""
    stream = table["stream"]

    # `Nothing` passes no value between steps, so a cluster needs no I/O manager.
    @dg.op(name=f"finish_{stream}", ins={"workers": dg.In(dg.Nothing)}, out=dg.Out(dg.Nothing))
    def finish() -> None:
        """Wait for every worker."""

    @dg.graph_asset(key=_key(stream), group_name="atlassian", description=table["comment"])
    def asset():  # noqa: ANN202 - Dagster would take an annotation for the type of a stored value
        return finish([_worker(pipeline, stream, index, count)() for index in range(count)])

    return asset


def _worker(pipeline: Pipeline, stream: str, index: int, count: int) -> dg.OpDefinition:
    """Define the step that loads one worker's rows. It has a state and a pool of its own."""
    name = f"{stream}_{index}"

    @dg.op(name=f"load_{name}", pool=f"load_{name}", out=dg.Out(dg.Nothing), retry_policy=RETRIES)
    def load(context: dg.OpExecutionContext) -> None:
        step = MeltanoStep(pipeline, f"load_{name}", _select_filter=json.dumps([stream]))
        step.configure(summary_path=step.folder / "summary.json")
        if count > 1:
            step.configure(worker_count=count, worker_index=index)
        # The pool is the lock. Meltano's own would refuse a killed step's retry for five minutes.
        options = ("--force", f"--state-id-suffix={name}")
        step.run("run", *options, pipeline.extractor, pipeline.loader)
        summaries = json.loads((step.folder / "summary.json").read_bytes())["streams"]
        if not summaries:
            advice = "Select it in meltano.yml, or write tables.json again."
            raise dg.Failure(
                f"{stream} is not shared or not selected. {advice}", allow_retries=False
            )
        fields = ("mode", "rows", "deletes", "late", "unchanged")
        sent = {field: summaries[0][field] for field in fields}
        context.log_event(dg.AssetObservation(_key(stream), metadata={"worker": index} | sent))

    return load


def _verify_check(pipeline: Pipeline, stream: str) -> dg.AssetChecksDefinition:
    """Define the check that compares the whole table with the share. A failure stops dbt."""

    @dg.asset_check(asset=_key(stream), name="verify", blocking=True, pool=f"verify_{stream}")
    def verify() -> dg.AssetCheckResult:
        step = MeltanoStep(pipeline, f"verify_{stream}", _select_filter=json.dumps([stream]))
        # Meltano gives a report the last catalog that it wrote, and this folder has none yet.
        step.run("invoke", "--dump=catalog", pipeline.extractor)
        output = step.run("invoke", pipeline.extractor, "--verify", "--json", check=False)
        report = json.loads(output)
        # The keys of wrong rows are left out, so that Dagster stores nothing from the share's rows.
        errors = [part["error"] for part in (report, *report["streams"]) if part["error"]]
        counts = {
            field: sum(table[field] or 0 for table in report["streams"])
            for field in ("rows", "missing", "extra", "different", "pending")
        }
        return dg.AssetCheckResult(
            passed=report["ok"], description=" ".join(errors) or None, metadata=counts
        )

    return verify


def _marts_asset(pipeline: Pipeline, project: Path, streams: Sequence[str]) -> dg.AssetsDefinition:
    """Define the asset that builds the dbt project that `--dbt` wrote."""

    @dg.asset(name="atlassian_marts", deps=map(_key, streams), group_name="atlassian", pool="marts")
    def marts() -> None:
        step = MeltanoStep(pipeline, "marts")
        folders = {"project-dir": project, "profiles-dir": project}
        # dbt would write these in its project, which is read-only in the image.
        folders |= {"target-path": step.folder / "target", "log-path": step.folder / "logs"}
        step.run("invoke", "dbt", "build", *(f"--{name}={path}" for name, path in folders.items()))

    return marts


def _schedule(
    name: str, selection: dg.AssetSelection, cron: str, max_run_hours: float
) -> dg.ScheduleDefinition:
    """Define a job and its schedule, which skips its turn while the job has an unfinished run."""

    def is_idle(context: dg.ScheduleEvaluationContext) -> bool:
        runs = dg.RunsFilter(job_name=name, statuses=_UNFINISHED)
        return not context.instance.get_runs_count(runs)

    tags = {
        # dagster.yaml limits runs by this tag. In `run_tags`, it would miss launches by the API.
        "atlassian": "true",
        # Dagster's default launcher cannot tell that a run has died, as in a reboot. With no limit,
        # that run would stay unfinished, and hold up every later one.
        dg.MAX_RUNTIME_SECONDS_TAG: str(max_run_hours * 3600),
    }
    job = dg.define_asset_job(name, selection, tags=tags)
    return dg.ScheduleDefinition(job=job, cron_schedule=cron, should_execute=is_idle)
