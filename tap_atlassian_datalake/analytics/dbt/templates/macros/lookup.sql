{#
    A subquery with one row for each way to spell a status, a field or the like: by its id, by its
    `ref` (the id within one site) or by its name. Join on `workspace_id` and `spelling`.

    Team-managed projects repeat names. Where several rows share a spelling, a column on which they
    disagree is null. `columns` maps each further column to its SQL. Jira's change log holds refs,
    so `prefer_ref` lets a ref win over an equal id.
#}
{% macro lookup(model, kind, columns={}, prefer_ref=false) -%}
{%- set id, site_id = kind ~ '_id', kind ~ '_ref' -%}
(
    select
        workspace_id,
        spelling
        {%- for column in [id, 'name'] + columns | list %},
        case when min({{ column }}) = max({{ column }}) then min({{ column }}) end as {{ column }}
        {%- endfor %}
    from (
        select *, rank() over (partition by workspace_id, spelling order by preference) as place
        from (
            {%- for spelling in ([site_id, id] if prefer_ref else [id, site_id]) + ['name'] %}
            select
                workspace_id, {{ spelling }} as spelling, {{ loop.index }} as preference, {{ id }}, name
                {%- for column, sql in columns.items() %}, {{ sql }} as {{ column }}{% endfor %}
            from {{ model }}
            where {{ spelling }} is not null
            {{ 'union all' if not loop.last }}
            {%- endfor %}
        ) as spellings
    ) as ranked
    where place = 1
    group by workspace_id, spelling
)
{%- endmacro %}
