{# dbt stamps a snapshot's rows in the session's time zone, and stores no zone. #}
{% macro use_utc() -%}
    {{ {'bigquery': '', 'snowflake': "alter session set timezone = 'UTC'"}
        .get(target.type, "set timezone = 'UTC'") }}
{%- endmacro %}


{% macro reset_time_zone() -%}
    {{ {'bigquery': '', 'snowflake': 'alter session unset timezone'}
        .get(target.type, 'reset timezone') }}
{%- endmacro %}


{# An array or object in a form that a snapshot can compare. BigQuery cannot compare either. #}
{% macro comparable(column) -%}
    {{ 'to_json_string(%s)' % column if target.type == 'bigquery' else column }}
{%- endmacro %}


{#
    Adds a model's new array columns to the snapshot that is being built. dbt would do so itself,
    but on PostgreSQL it names their type as plain ARRAY, which is a syntax error.
#}
{% macro add_array_columns(model) %}
    {% if execute and target.type == 'postgres' %}
        {% set arrays = run_query(
            "select attname, format_type(atttypid, atttypmod) from pg_attribute"
            ~ " where attrelid = cast(" ~ atlassian_datalake.sql_string(model | string) ~ " as regclass)"
            ~ " and format_type(atttypid, null) like '%[]'"
        ) %}
        {% for name, type in arrays %}
            alter table if exists {{ this }}
            add column if not exists {{ atlassian_datalake.quoted(name) }} {{ type }};
        {% endfor %}
    {% endif %}
{% endmacro %}
