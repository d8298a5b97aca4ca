{# The SQL that differs between databases, where dbt has no macro of its own that fits. #}

{% macro quoted(name) -%}
    {%- if target.type == 'bigquery' -%}
        `{{ name | replace('\\', '\\\\') | replace('`', '\\`') }}`
    {%- else -%}
        "{{ name | replace('"', '""') }}"
    {%- endif -%}
{%- endmacro %}


{# A column of a model, quoted so that your own SQL can name it without quotes. #}
{% macro model_column(name) -%}
    {{ atlassian_datalake.quoted(name | upper if target.type == 'snowflake' else name) }}
{%- endmacro %}


{# A string literal. dbt.string_literal escapes nothing. #}
{% macro sql_string(text) -%}
    {%- if target.type in ('bigquery', 'snowflake') -%}
        '{{ text | replace('\\', '\\\\') | replace("'", "\\'") | replace('\n', '\\n') }}'
    {%- else -%}
        '{{ text | replace("'", "''") }}'
    {%- endif -%}
{%- endmacro %}


{# A type, from its name in PostgreSQL. dbt.type_float would give DuckDB a 32-bit float. #}
{% macro sql_type(name) -%}
    {%- set renamed = {
        'bigquery': {'text': 'string', 'double precision': 'float64', 'numeric': 'bignumeric'},
        'snowflake': {'timestamp': 'timestamp_ntz'},
    } -%}
    {{ renamed.get(target.type, {}).get(name.partition('(')[0], name) }}
{%- endmacro %}


{# A JSON column, with SQL's null in place of the JSON null that some loaders store. #}
{% macro without_json_null(column) -%}
    {%- if target.type == 'snowflake' -%}
        strip_null_value({{ column }})
    {%- elif target.type == 'bigquery' -%}
        {{ column }}
    {%- else -%}
        nullif({{ column }}, 'null')
    {%- endif -%}
{%- endmacro %}


{# The number that a text spells, or null. PostgreSQL has no cast that tolerates other text. #}
{% macro text_to_number(text) -%}
    {%- set double = atlassian_datalake.sql_type('double precision') -%}
    {%- set pattern = "'^-?[0-9]{1,30}([.][0-9]{1,30})?([eE][-+]?[0-9]{1,2})?$'" -%}
    {%- set is_number = {
        'bigquery': 'regexp_contains(%s, %s)',
        'snowflake': 'regexp_like(%s, %s)',
    }.get(target.type, '%s ~ %s') % (text, pattern) -%}
    case when {{ is_number }} then {{ dbt.safe_cast(text, double) }} end
{%- endmacro %}


{# A number as text, with no ".0" after a whole number. #}
{% macro number_to_text(number) -%}
    case
        when {{ number }} = floor({{ number }}) and abs({{ number }}) < 1e15
            then cast(cast({{ number }} as bigint) as {{ dbt.type_string() }})
        else cast({{ number }} as {{ dbt.type_string() }})
    end
{%- endmacro %}


{# The UTC time that a text spells. Only BigQuery's plain cast heeds an offset. #}
{% macro text_to_timestamp(text) -%}
    {%- set offset = "'.*:[0-9.]+ ?[-+][0-9:]+$'" -%}
    {%- if target.type in ('postgres', 'duckdb') -%}
        case when {{ text }} ~ {{ offset }} then cast({{ text }} as timestamptz) at time zone 'UTC'
        else cast({{ text }} as timestamp) end
    {%- elif target.type == 'snowflake' -%}
        case when regexp_like({{ text }}, {{ offset }})
        then cast(convert_timezone('UTC', cast({{ text }} as timestamp_tz)) as timestamp_ntz)
        else cast({{ text }} as timestamp_ntz) end
    {%- else -%}
        cast({{ text }} as timestamp)
    {%- endif -%}
{%- endmacro %}


{# A timestamp literal, from a datetime or from text. #}
{% macro timestamp_literal(moment) -%}
    cast('{{ (moment | string)[:19] }}' as {{ atlassian_datalake.sql_type('timestamp') }})
{%- endmacro %}


{# The Monday on or before a time. dbt.date_trunc starts BigQuery's weeks on Sunday. #}
{% macro monday(moment) -%}
    {%- set day = 'cast(%s as date)' % moment -%}
    {%- set since_a_monday = dbt.datediff("cast('1900-01-01' as date)", day, 'day') | trim -%}
    cast({{ dbt.dateadd('day', '-mod(%s, 7)' % since_a_monday, day) | trim }} as date)
{%- endmacro %}


{# The rows of a CTE, once for each part of a comma-separated column. `list_item` has the part. #}
{% macro split_rows(rows, column) -%}
    {%- if target.type == 'snowflake' -%}
        select {{ rows }}.*, cast(parts.value as text) as list_item
        from {{ rows }}, lateral flatten(input => split({{ column }}, ',')) as parts
    {%- elif target.type == 'bigquery' -%}
        select {{ rows }}.*, list_item
        from {{ rows }} cross join unnest(split({{ column }}, ',')) as list_item
    {%- else -%}
        select {{ rows }}.*, unnest(string_to_array({{ column }}, ',')) as list_item
        from {{ rows }}
    {%- endif -%}
{%- endmacro %}
