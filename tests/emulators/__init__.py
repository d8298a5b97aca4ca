"""Snowflake and BigQuery emulators on loopback, and a way to point a client process at them.

The fixtures `snowflake_emulator` (fakesnow) and `bigquery_emulator` (bqemulator) each install
their server in an environment of its own and start it on free ports, once per run. A test that
uses one is marked `extended` automatically, so select it with `pytest -m extended FILE`.

A client is any Python process that uses the vendor's own library: a loader, the tap or dbt. Run
it with the emulator's `environment`. The library then connects to the emulator whatever account
and credentials it was given, and the process is refused every address but loopback:

    def test_example(once, snowflake_emulator):
        database = snowflake_emulator.create_database()  # tests share the server
        programs = installed(once, "dbt-core~=1.11.0", "dbt-snowflake~=1.11.0")
        run(programs / "dbt", "build", cwd=project, env=snowflake_emulator.environment).ok()
        assert snowflake_emulator.query(f"SELECT 1 AS n FROM {database}.s.t") == [{"N": 1}]

`installed` is in `environments`, and `run` in `tests.e2e.packages`. To keep installed
environments between runs, set TESTS_ENVIRONMENT_CACHE to a folder. `environment` works through
PYTHONPATH (see shims/sitecustomize.py), so it has no effect on a process that is already running.

Both emulators run DuckDB underneath and accept SQL that the real services refuse. fakesnow also
ignores the case of quoted names. A test that passes here proves nothing about the dialect.
"""
