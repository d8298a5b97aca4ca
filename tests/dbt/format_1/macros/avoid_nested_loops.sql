{#
    A table that was just loaded or built has no statistics. PostgreSQL then takes it for tiny,
    and may join it row by row, in quadratic time.
#}
{% macro avoid_nested_loops() %}
    {% if target.type == 'postgres' %}
        set local enable_nestloop = off;
        {# A nested loop that cannot be avoided now looks costly enough to compile. #}
        set local jit = off;
    {% endif %}
{% endmacro %}
