{# The earliest day that the calendars hold. Jira was first released in 2002. #}
{% macro first_day() %}
    {% set day = var('atlassian_first_day', '2000-01-01') | string %}
    {{ return(modules.datetime.date.fromisoformat(day)) }}
{% endmacro %}


{# How far the issue table may be behind the change log. Atlassian gives up to eight hours. #}
{% macro lag_hours() %}
    {{ return(var('atlassian_lag_hours', 8) | float) }}
{% endmacro %}
