# Copy this file to $DAGSTER_HOME, or add its settings to the one that is there.
telemetry:
  enabled: false

concurrency:
  # Each state has a pool of its own. Without this limit, two runs could use one state at once.
  pools:
    granularity: op
    default_limit: 1
  # The two jobs take turns, so that `--verify` does not read a table that the other is loading.
  runs:
    tag_concurrency_limits:
      - {key: atlassian, limit: 1}

# Fails a run that outlasts `max_run_hours`, and frees the pools of one that died or was cancelled.
run_monitoring:
  enabled: true
  free_slots_after_run_end_seconds: 300
