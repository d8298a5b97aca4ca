# Leaves the routine lines out of Meltano's log. While this file applies, Meltano ignores
# --log-level and --log-format. To have its usual log, run `meltano --log-config=none`.
version: 1
disable_existing_loggers: false
formatters:
  console: {(): meltano.core.logging.console_log_formatter}
handlers:
  console: {class: logging.StreamHandler, formatter: console, stream: ext://sys.stderr}
root: {level: INFO, handlers: [console]}
loggers:
  alembic: {level: WARNING}
  azure: {level: WARNING}
  smart_open: {level: WARNING}
  meltano.cli.run: {level: WARNING}
  meltano.core.block: {level: WARNING}
  meltano.core.logging: {level: WARNING}
  meltano.core.plugin.singer: {level: WARNING}
  meltano.core.state_service: {level: WARNING}
  meltano.core.state_store: {level: WARNING}
  # Only a loader with structured logging can be listed. Another's errors reach Meltano as INFO.
  meltano.plugin.stderr.loaders.target-postgres: {level: WARNING}
  meltano.plugin.stderr.loaders.target-postgres-arrow: {level: WARNING}
  meltano.plugin.stderr.loaders.target-duckdb-arrow: {level: WARNING}
