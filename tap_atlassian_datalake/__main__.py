"""Runs the tap as `python -m tap_atlassian_datalake`."""

from tap_atlassian_datalake.tap import TapAtlassianDatalake

TapAtlassianDatalake.cli()
