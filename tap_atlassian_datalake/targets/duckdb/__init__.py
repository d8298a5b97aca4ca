"""`target-duckdb-arrow`: loads RECORDs, and Arrow and Parquet batches, into a DuckDB file."""
