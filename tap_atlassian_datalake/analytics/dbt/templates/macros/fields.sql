{#
    The number that a person typed, or null. `1,5` is one and a half. `1,500` is null, since its
    comma may or may not set off thousands.
#}
{% macro typed_number(text) -%}
    case
        when trim({{ text }}) not like '%,___'
            then {{ atlassian_datalake.text_to_number("replace(trim(%s), ',', '.')" % text) }}
    end
{%- endmacro %}


{# The columns that roles.yml chooses under `fields`, from the mart `issues`, each after a comma. #}
{% macro chosen_columns(issues) -%}
    {%- set chosen = atlassian_datalake.role_values() -%}
    {%- for name in chosen.text_columns | list + chosen.number_columns | list -%}
        ,
    {{ issues }}.{{ atlassian_datalake.model_column(name) }}
    {%- endfor -%}
{%- endmacro %}
