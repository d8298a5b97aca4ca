# MySQL, by MeltanoLabs/target-mysql: `meltano --environment=production run mysql`.
# Put TARGET_MYSQL_PIP_URL, _HOST, _USER, _PASSWORD and _DATABASE in .env.
plugins:
  extractors:
  - name: tap-atlassian-datalake-mysql
    inherit_from: tap-atlassian-datalake
    config:
      target_load_method: upsert
      # On activation under hard_delete, this loader removes the rows that it has just loaded.
      emit_activate_version_messages: false
      ledger_path: ${MELTANO_PROJECT_ROOT}/output/ledger/${MELTANO_ENVIRONMENT}-mysql
      # The tap cannot read this loader's tables, so it sends every row again each week instead.
      copy_url: ""
      check_copy: false
      resend_days: "7"

  loaders:
  - name: target-mysql
    namespace: target_mysql
    # Its SDK imports pkg_resources, which newer releases of setuptools lack.
    pip_url: ${TARGET_MYSQL_PIP_URL} pymysql[rsa] setuptools<80
    python: python3.11
    executable: target-mysql
    settings:
    - {name: host, value: localhost}
    - {name: port, kind: integer, value: 3306}
    - {name: user}
    - {name: password, sensitive: true}
    - {name: database}
    - {name: sqlalchemy_url, sensitive: true}
    - {name: default_target_schema, value: "atlassian_${MELTANO_ENVIRONMENT}"}
    # Every text column is a VARCHAR of this length, and a longer value fails the load.
    - {name: max_varchar_size, kind: integer, value: 255}
    config:
      dialect+driver: mysql+pymysql
      # Keeps _sdc_deleted_at, the mark of a deleted row.
      add_record_metadata: true

jobs:
- name: mysql
  tasks:
  - tap-atlassian-datalake-mysql target-mysql
