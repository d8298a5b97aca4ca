{#
    A column of the copy, quoted. target-postgres keeps the case of a name, target-duckdb lowers it
    and target-snowflake raises it. BigQuery ignores it.
#}
{% macro copy_column(name) -%}
    {{ atlassian_datalake.quoted(
        {'duckdb': name | lower, 'snowflake': name | upper}.get(target.type, name)
    ) }}
{%- endmacro %}
