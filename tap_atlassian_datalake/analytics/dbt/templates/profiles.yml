# The variables are those of Meltano's loaders, so one .env serves both.
atlassian_datalake:
  target: postgres
  outputs:
    postgres:
      type: postgres
      # As in the loader, TARGET_POSTGRES_SQLALCHEMY_URL wins over the separate variables.
      # dbt cannot open the loader's SSH tunnel: open one with `ssh -L`, and set SSH_TUNNEL_LOCAL_PORT.
      host: >-
        {%- set url = env_var('TARGET_POSTGRES_SQLALCHEMY_URL', '') -%}
        {%- if env_var('TARGET_POSTGRES_SSH_TUNNEL_ENABLE', '') | lower in ('true', '1', 'yes', 'on') -%}
          localhost
        {%- elif url -%}
          {{ modules.re.search('//(?:[^/]*@)?(\\[.*?]|[^:/?]*)', url)[1] | trim('[]') }}
        {%- else -%}
          {{ env_var('TARGET_POSTGRES_HOST', 'localhost') }}
        {%- endif -%}
      port: >-
        {%- set url = env_var('TARGET_POSTGRES_SQLALCHEMY_URL', '') -%}
        {%- if env_var('TARGET_POSTGRES_SSH_TUNNEL_ENABLE', '') | lower in ('true', '1', 'yes', 'on') -%}
          {{ env_var('SSH_TUNNEL_LOCAL_PORT') | as_number }}
        {%- elif url -%}
          {{ (modules.re.search('//[^/]*?(?::(\\d+))?/', url)[1] or '5432') | as_number }}
        {%- else -%}
          {{ env_var('TARGET_POSTGRES_PORT', '5432') | as_number }}
        {%- endif -%}
      # Jinja has no filter that decodes a URL's %40, so it is rewritten as Python's \x40.
      user: >-
        {%- set url = env_var('TARGET_POSTGRES_SQLALCHEMY_URL', '') | replace('\\', '%5C') | replace('%', '\\x') -%}
        {{ modules.re.search('//([^:/]*)(?::[^@]*)?@', url)[1].encode().decode('unicode_escape').encode('latin-1').decode()
           if url else env_var('TARGET_POSTGRES_USER') }}
      password: >-
        {%- set url = env_var('TARGET_POSTGRES_SQLALCHEMY_URL', '') | replace('\\', '%5C') | replace('%', '\\x') -%}
        {{ modules.re.search('//[^:/]*:?([^@]*)@', url)[1].encode().decode('unicode_escape').encode('latin-1').decode()
           if url else env_var('TARGET_POSTGRES_PASSWORD', '') }}
      dbname: >-
        {%- set url = env_var('TARGET_POSTGRES_SQLALCHEMY_URL', '') | replace('\\', '%5C') | replace('%', '\\x') -%}
        {{ modules.re.search('@[^/]*/([^?]*)', url)[1].encode().decode('unicode_escape').encode('latin-1').decode()
           if url else env_var('TARGET_POSTGRES_DATABASE') }}
      sslmode: >-
        {{ modules.re.findall('[?&]sslmode=([^&]*)', env_var('TARGET_POSTGRES_SQLALCHEMY_URL', '')) | first
           or env_var('TARGET_POSTGRES_SSL_MODE', '')
           or ('verify-full' if env_var('TARGET_POSTGRES_SSL_ENABLE', '') | lower in ('true', '1', 'yes', 'on') else '') }}
      # dbt takes only paths. For a certificate that is given as text, it reads the loader's file.
      sslrootcert: >-
        {%- set given = env_var('TARGET_POSTGRES_SSL_CERTIFICATE_AUTHORITY', env_var('PGSSLROOTCERT', '')) -%}
        {{ modules.re.findall('[?&]sslrootcert=([^&]*)', env_var('TARGET_POSTGRES_SQLALCHEMY_URL', '')) | first | replace('%2F', '/')
           or ('.meltano/root.crt' if '-----BEGIN' in given else given) }}
      sslcert: >-
        {%- set given = env_var('TARGET_POSTGRES_SSL_CLIENT_CERTIFICATE', env_var('PGSSLCERT', '')) -%}
        {{ modules.re.findall('[?&]sslcert=([^&]*)', env_var('TARGET_POSTGRES_SQLALCHEMY_URL', '')) | first | replace('%2F', '/')
           or ('.meltano/cert.crt' if '-----BEGIN' in given else given) }}
      sslkey: >-
        {%- set given = env_var('TARGET_POSTGRES_SSL_CLIENT_PRIVATE_KEY', env_var('PGSSLKEY', '')) -%}
        {{ modules.re.findall('[?&]sslkey=([^&]*)', env_var('TARGET_POSTGRES_SQLALCHEMY_URL', '')) | first | replace('%2F', '/')
           or ('.meltano/pkey.key' if '-----BEGIN' in given else given) }}
      schema: $SCHEMA
      threads: 2
    duckdb:
      type: duckdb
      path: "{{ env_var('TARGET_DUCKDB_PATH') }}"
      schema: $SCHEMA
    snowflake:
      type: snowflake
      account: "{{ env_var('TARGET_SNOWFLAKE_ACCOUNT') }}"
      user: "{{ env_var('TARGET_SNOWFLAKE_USER') }}"
      password: "{{ env_var('TARGET_SNOWFLAKE_PASSWORD', '') }}"
      private_key: "{{ env_var('TARGET_SNOWFLAKE_PRIVATE_KEY', '') }}"
      private_key_path: "{{ env_var('TARGET_SNOWFLAKE_PRIVATE_KEY_PATH', '') }}"
      private_key_passphrase: "{{ env_var('TARGET_SNOWFLAKE_PRIVATE_KEY_PASSPHRASE', '') }}"
      authenticator: "{{ 'oauth' if env_var('TARGET_SNOWFLAKE_OAUTH_ACCESS_TOKEN', '') else '' }}"
      token: "{{ env_var('TARGET_SNOWFLAKE_OAUTH_ACCESS_TOKEN', '') }}"
      role: "{{ env_var('TARGET_SNOWFLAKE_ROLE', '') }}"
      warehouse: "{{ env_var('TARGET_SNOWFLAKE_WAREHOUSE', '') }}"
      database: "{{ env_var('TARGET_SNOWFLAKE_DATABASE') }}"
      schema: $SCHEMA
      threads: 4
    bigquery:
      type: bigquery
      # With no key, dbt uses Google's application default credentials.
      method: >-
        {{ 'service-account' if env_var('TARGET_BIGQUERY_CREDENTIALS_PATH', '')
           else 'service-account-json' if env_var('TARGET_BIGQUERY_CREDENTIALS_JSON', '')
           else 'oauth' }}
      keyfile_json: "{{ fromjson(env_var('TARGET_BIGQUERY_CREDENTIALS_JSON', ''), {}) | as_native }}"
      keyfile: "{{ env_var('TARGET_BIGQUERY_CREDENTIALS_PATH', '') }}"
      project: "{{ env_var('TARGET_BIGQUERY_PROJECT') }}"
      location: "{{ env_var('TARGET_BIGQUERY_LOCATION', 'US') }}"
      dataset: $SCHEMA
      threads: 4
