{# A column of the copy, quoted. target-duckdb lowers the case of names; target-postgres keeps it. #}
{% macro copy_column(name) -%}
    "{{ (name | lower if target.type == 'duckdb' else name) | replace('"', '""') }}"
{%- endmacro %}
