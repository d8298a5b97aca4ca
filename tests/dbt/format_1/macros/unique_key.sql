{# Finds each key that is repeated, or has a null in it. #}
{% test unique_key(model, columns) %}
    {% set quoted = [] %}
    {% for name in columns %}
        {% do quoted.append(atlassian_datalake.copy_column(name)) %}
    {% endfor %}
    select {{ quoted | join(', ') }}
    from {{ model }}
    group by {{ quoted | join(', ') }}
    having count(*) > 1 or {{ quoted | join(' is null or ') }} is null
{% endtest %}
