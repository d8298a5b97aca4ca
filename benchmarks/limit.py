"""The lower limit on CPU: decodes a folder's files with pyarrow, and prints the row count."""

import sys
from pathlib import Path

import pyarrow.parquet as pq

if __name__ == "__main__":
    print(
        sum(
            batch.num_rows
            for path in Path(sys.argv[1]).glob("*.parquet")
            # The batch size at which it decodes these files fastest.
            for batch in pq.ParquetFile(path).iter_batches(4096, use_threads=False)
        )
    )
