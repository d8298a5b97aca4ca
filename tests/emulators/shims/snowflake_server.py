"""Run fakesnow's server: `snowflake_server.py PORT`."""

import sys

import fakesnow.arrow
import pyarrow as pa
import uvicorn
from offline_duckdb import forbid_downloads

original_to_struct = fakesnow.arrow.timestamp_to_sf_struct


def timestamp_to_struct(timestamps):
    """Keep nulls, which fakesnow 0.12.1 sends as 1970-01-01."""
    if isinstance(timestamps, pa.ChunkedArray):
        timestamps = timestamps.combine_chunks()
    struct = original_to_struct(timestamps)
    fields = [struct.field(index) for index in range(struct.type.num_fields)]
    return pa.StructArray.from_arrays(fields, fields=list(struct.type), mask=timestamps.is_null())


forbid_downloads()
fakesnow.arrow.timestamp_to_sf_struct = timestamp_to_struct
uvicorn.run("fakesnow.server:app", host="127.0.0.1", port=int(sys.argv[1]), access_log=False)
