{# Calendar days, with their fraction. #}
{% macro days_between(earlier, later) -%}
    cast(extract(epoch from {{ later }} - {{ earlier }}) as double precision) / 86400
{%- endmacro %}
