"""`target-postgres-arrow`: target-postgres, with Arrow and Parquet batches loaded by COPY."""
