{# Whether a text is one of these words, in any case. #}
{% macro is_one_of(text, words) -%}
    coalesce(lower({{ text }}) in (
        {%- for word in words -%}
            lower({{ atlassian_datalake.sql_string(word) }}){{ ', ' if not loop.last }}
        {%- else -%}
            null
        {%- endfor -%}
    ), false)
{%- endmacro %}


{# Whether a row's `field_id`, `field_ref` or `field_name` is one of these words. #}
{% macro is_field(words) -%}
    ({% for column in ('field_id', 'field_ref', 'field_name') -%}
        {{ atlassian_datalake.is_one_of(column, words) }}{{ ' or ' if not loop.last }}
    {%- endfor %})
{%- endmacro %}


{#
    The column names of a model that roles.yml names, in lower case. `needs` lists the groups of
    roles of which the model must have at least one.
#}
{% macro own_model_columns(model, needs) %}
    {% if not execute %}
        {{ return([]) }}
    {% endif %}
    {% if model.is_cte %}
        {{ exceptions.raise_compiler_error(
            'roles.yml names ' ~ model.identifier ~ ', which is ephemeral. Make it a view or a table.'
        ) }}
    {% endif %}
    {% set names = adapter.get_columns_in_relation(model) | map(attribute='name') | map('lower') | list %}
    {# `dbt compile` may run before the model exists, and then finds no columns. #}
    {% for roles in needs if names and not roles | select('in', names) | list %}
        {{ exceptions.raise_compiler_error(
            'The model ' ~ model.identifier ~ ' has no column ' ~ roles | join(' or ')
            ~ ', which a mart needs. Add it, or set that role to false in roles.yml.'
        ) }}
    {% endfor %}
    {{ return(names) }}
{% endmacro %}
