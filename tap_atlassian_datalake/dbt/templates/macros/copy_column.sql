{#
    A column of the copy, quoted. target-postgres keeps a name as it is, target-duckdb lowers its
    case and target-snowflake raises it. Pass any other spelling by database: `bigquery='a_b'`.
#}
{% macro copy_column(name) -%}
    {%- set usual = {'duckdb': name | lower, 'snowflake': name | upper}.get(target.type, name) -%}
    {{ atlassian_datalake.quoted(kwargs.get(target.type, usual)) }}
{%- endmacro %}
