"""Reads a Delta table's Parquet files as Arrow batches in the table's schema."""
