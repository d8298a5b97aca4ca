"""Your deployment's choices. docs/guides/deploying.md explains them."""

from pathlib import Path

from atlassian_assets import build_definitions
from meltano_step import Pipeline

PROJECT = Path(__file__).parents[2]

defs = build_definitions(
    Pipeline(PROJECT, extractor="tap-atlassian-datalake", loader="target-postgres"),
    description=Path(__file__).with_name("tables.json"),
    # For example, {"jira_issue_history_change_item": 8}. Any other table has one worker.
    workers={},
    dbt_project=PROJECT / "transform",
    load_cron="0 * * * *",
    verify_cron="30 2 * * 0",
    # A run that lasts longer is failed, which is also how one that died in a reboot ends.
    max_run_hours=6,
    # All steps run on one machine. With `dagster_k8s.k8s_job_executor`, each gets a pod.
    executor=None,
)
