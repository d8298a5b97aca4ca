# Meltano reads this file. console_log.py says what it shows.
version: 1
disable_existing_loggers: false
# These are not used as filters. They put this file's folder on the import path, so that Meltano
# finds console_log.py wherever it is installed and whatever folder it starts in.
filters:
  path_in_variable: {(): os.getenv, key: MELTANO_CLI_LOG_CONFIG, default: logging.yaml}
  path:
    (): collections.abc.Mapping.get
    self: ext://meltano.core.project_settings_service.ProjectSettingsService.config_override
    key: cli.log_config
    default: cfg://filters.path_in_variable
  folder: {(): os.path.dirname, p: cfg://filters.path}
  import_path: {(): site.addsitedir, sitedir: cfg://filters.folder}
handlers:
  console: {(): console_log.handler}
root:
  handlers: [console]
