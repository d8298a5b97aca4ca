# MySQL, by MeltanoLabs/target-mysql: `meltano --environment=production run mysql`.
# Put TARGET_MYSQL_HOST, _USER, _PASSWORD and _DATABASE in .env.
plugins:
  extractors:
  - name: tap-atlassian-datalake-mysql
    inherit_from: tap-atlassian-datalake
    config:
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
    pip_url: >-
      git+https://github.com/MeltanoLabs/target-mysql@c1b3f189de10c787160f696777f48c8ed4c67a21
      pymysql[rsa] setuptools<80 -e loaders/patches --override loaders/patches/overrides.txt
    python: python3.11
    executable: patched-target-mysql
    settings:
    - {name: host, value: localhost}
    - {name: port, kind: integer, value: 3306}
    - {name: user}
    - {name: password, sensitive: true}
    - {name: database}
    - {name: sqlalchemy_url, sensitive: true}
    - {name: default_target_schema, value: "atlassian_${MELTANO_ENVIRONMENT}"}
    config:
      dialect+driver: mysql+pymysql
      # Keeps _sdc_deleted_at, the mark of a deleted row.
      add_record_metadata: true

jobs:
- name: mysql
  tasks:
  - tap-atlassian-datalake-mysql target-mysql
