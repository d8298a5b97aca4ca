name: atlassian_datalake
profile: atlassian_datalake
require-dbt-version: ">=1.11.0"

# Not generic tests: dbt would run those on a model of the same name in a project that imports this.
test-paths: [data_tests]

flags:
  send_anonymous_usage_stats: false

models:
  atlassian_datalake:
    +materialized: view
    marts:
      # Built whole each time, since a late or deleted row changes the past.
      +materialized: table
      +pre-hook: "{{ atlassian_datalake.avoid_nested_loops() }}"

snapshots:
  atlassian_datalake:
    # dbt stamps a snapshot's rows in the session's time zone, and stores no zone.
    +pre-hook: set timezone = 'UTC'
    +post-hook: reset timezone
