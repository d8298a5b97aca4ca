"""`--dbt`: a dbt project for the copy. Only text is written; dbt is never imported."""
