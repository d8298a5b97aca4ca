"""Run the conformance story against a loader of your own."""

import os
import tempfile
from pathlib import Path

import click
import yaml

from tests.conformance.destinations import Commands
from tests.conformance.pipeline import installed_pipeline, plugins_of
from tests.conformance.story import Story
from tests.conformance.values import COLUMNS
from tests.support.share import FaultServer

# These would point the tap at your own share, or Meltano at your own state.
NOT_PASSED_ON = ("MELTANO_", "TAP_", "UV_PROJECT", "VIRTUAL_ENV")


@click.command()
@click.argument("setup", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option(
    "--rows",
    required=True,
    help="A shell command that prints every row of {table}, oldest first, as JSON lines or as CSV "
    "with a header.",
)
@click.option("--drop", help="A shell command that drops {table}.")
@click.option(
    "--without",
    multiple=True,
    type=click.Choice(list(COLUMNS)),
    metavar="COLUMN",
    help="Leave out a column of the table of every type, if the loader fails on it.",
)
def main(setup, rows, drop, without):
    """Load three synthetic tables by the job of SETUP, a file like those in loaders/.

    The loader takes its credentials from this process's environment variables.
    """
    try:
        extractor, loader = plugins_of(setup)
    except (LookupError, TypeError, ValueError, yaml.YAMLError):
        raise click.UsageError(
            f"{setup} must have one job, whose one task names an extractor and a loader."
        ) from None
    variables = {k: v for k, v in os.environ.items() if not k.startswith(NOT_PASSED_ON)}
    share = FaultServer()
    step_name = "installation"
    try:
        with (
            tempfile.TemporaryDirectory() as folder,
            share.running(),
            installed_pipeline(
                Path(folder), share, extractor, loader, variables, setup
            ) as pipeline,
        ):
            can_verify = bool(pipeline.tap_settings.get("copy_url"))
            story = Story(share, pipeline, Commands(rows, drop, can_verify=can_verify), without)
            tables = f"{story.things_name}, {story.view_name} and {story.types_name}"
            click.echo(f"Loading {tables}. Drop them afterwards.")
            for step in story.steps:
                step_name = step.__name__.replace("_", " ")
                step()
                click.echo(f"ok       {step_name}")
    except AssertionError as error:
        click.echo(f"FAILED   {step_name}: {error}")
        raise SystemExit(1) from None
    for label, change in story.changed_values.items():
        click.echo(f"changed  {label}: {change}")


if __name__ == "__main__":
    main()
