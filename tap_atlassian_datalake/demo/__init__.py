"""A synthetic Atlassian site, served over the Delta Sharing protocol on loopback.

`site` describes the organization, `work` generates its issues and sprints, `entities` turns those
into rows, `lake` lays the rows out in Parquet files, and `server` shares the files.
"""

from tap_atlassian_datalake.demo.sample import serve_sample_share

__all__ = ["serve_sample_share"]
