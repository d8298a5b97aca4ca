"""A synthetic Atlassian site, served over the Delta Sharing protocol on loopback.

`site` says what happened when, `entities` turns that into rows, `lake` lays the rows out in
Parquet files, and `server` shares them.
"""

from tap_atlassian_datalake.demo.sample import serve_sample_share

__all__ = ["serve_sample_share"]
