{#
    Erases from every snapshot what the copy no longer has: all but the key of a deleted row, and
    every value of a removed column. `columns` names further columns to erase, such as one that is
    masked now. The next build records their present values.

        dbt run-operation erase_from_snapshots --args '{columns: [email]}'
#}
{% macro erase_from_snapshots(columns=[]) %}
    {% set named = ([columns] if columns is string else columns) | map('lower') | list %}
    {% set erasable, statements = [], [] %}
    {% for node in graph.nodes.values()
        if node.resource_type == 'snapshot' and node.package_name == 'atlassian_datalake' %}
        {% set snapshot = adapter.get_relation(node.database, node.schema, node.alias) %}
        {% if snapshot %}
            {% set model = ref('atlassian_datalake', node.refs[0].name) %}
            {% set key = node.config.unique_key %}
            {% set live = get_columns_in_query('select * from %s' % model) %}
            {% set kept, erased = [], [] %}
            {% for name in get_columns_in_query('select * from %s' % snapshot)
                if atlassian_datalake.quoted(name) not in key
                    and name | lower not in ('dbt_scd_id', 'dbt_updated_at', 'dbt_valid_from', 'dbt_valid_to') %}
                {% do erasable.append(name | lower) %}
                {% do (kept if name in live and name | lower not in named else erased).append(name) %}
            {% endfor %}
            {% set is_deleted %}
                not exists (
                    select 1 from {{ model }} as live
                    where {% for name in key %}live.{{ name }} = versions.{{ name }}{{ ' and ' if not loop.last }}{% endfor %}
                )
            {% endset %}
            {% for names, condition, rows in [(erased, 'true', 'every row'), (kept, is_deleted, 'deleted rows')] if names %}
                {% set update %}
                    update {{ snapshot }} as versions
                    set {% for name in names %}{{ atlassian_datalake.quoted(name) }} = null{{ ', ' if not loop.last }}{% endfor %}
                    where {{ condition }}
                {% endset %}
                {% do statements.append((update, '%s: erased from %s: %s.' % (node.name, rows, names | join(', ') | lower))) %}
            {% endfor %}
        {% endif %}
    {% endfor %}

    {% for name in named if name not in erasable %}
        {{ exceptions.raise_compiler_error(
            'Nothing was erased, since no snapshot has a column ' ~ name ~ ' outside its key.'
            ~ ' The snapshots have: ' ~ (erasable | unique | join(', ') or 'no columns') ~ '.'
        ) }}
    {% endfor %}
    {% for update, message in statements %}
        {% call statement('erase') %}{{ update }}{% endcall %}
        {% do adapter.commit() %}
        {% do log(message, info=true) %}
    {% else %}
        {% do log('No snapshot has been built, so there is nothing to erase.', info=true) %}
    {% endfor %}
{% endmacro %}
