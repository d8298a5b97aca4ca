{#
    Renames each column of the snapshot that is being built to `<name>_until_<time>`, if the
    snapshot's query now gives it another type. dbt then adds the column anew. It could not compare
    the two types, and a cast could fail or lose the earlier values.
#}
{% macro set_aside_retyped_columns(query) %}
    {% if execute and load_relation(this) %}
        {% set stored_types = {} %}
        {% for column in get_column_schema_from_query('select * from %s' % this) %}
            {% do stored_types.update({column.name: column.data_type}) %}
        {% endfor %}
        {% for column in get_column_schema_from_query(query)
            if stored_types.get(column.name, column.data_type) != column.data_type %}
            {% set new_name = column.name[:40] ~ run_started_at.strftime('_until_%Y%m%d_%H%M%S') %}
            {% call statement('rename') %}
                alter table {{ this }} rename column {{ atlassian_datalake.quoted(column.name) }}
                to {{ atlassian_datalake.model_column(new_name) }}
            {% endcall %}
        {% endfor %}
    {% endif %}
{% endmacro %}
