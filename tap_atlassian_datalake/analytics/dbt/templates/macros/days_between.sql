{# Calendar days, with their fraction. #}
{% macro days_between(earlier, later) -%}
    {%- set double = atlassian_datalake.sql_type('double precision') -%}
    {%- if target.type == 'postgres' -%}
        {#- dbt.datediff takes the dates apart a dozen times here. -#}
        cast(extract(epoch from {{ later }} - {{ earlier }}) as {{ double }}) / 86400
    {%- else -%}
        cast({{ dbt.datediff(earlier, later, 'microsecond') | trim }} as {{ double }}) / 86400000000
    {%- endif -%}
{%- endmacro %}
