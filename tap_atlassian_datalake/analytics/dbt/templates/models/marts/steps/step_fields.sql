{%- set chosen = atlassian_datalake.role_values() -%}
with mentions as (
    select distinct workspace_id, field_id, field_name
    from {{ ref('atlassian_datalake', 'int_field_value') }}

    union all

    select distinct workspace_id, field_id, field_name
    from {{ ref('atlassian_datalake', 'int_field_change') }}

    union all

    select distinct workspace_id, field_id, cast(null as {{ dbt.type_string() }})
    from {{ ref('atlassian_datalake', 'int_option') }}

    union all

    select workspace_id, field_id, name
    from {{ ref('atlassian_datalake', 'int_field') }}

    -- The fields whose present values are columns of the issue table.
    {%- for field_id in ['assignee', 'issuetype', 'priority', 'resolution', 'status'] %}
    union all
    select distinct workspace_id, '{{ field_id }}', cast(null as {{ dbt.type_string() }})
    from {{ ref('atlassian_datalake', 'step_issues') }}
    {%- endfor %}
),

fields as (
    select
        mentions.workspace_id,
        coalesce(mentions.field_id, mentions.field_name) as spelling,
        max(coalesce(known.field_id, mentions.field_id)) as field_id,
        max(known.site_id) as field_ref,
        max(coalesce(known.name, mentions.field_name)) as field_name
    from mentions
    left join {{ atlassian_datalake.lookup(
        ref('atlassian_datalake', 'int_field'), 'field', {'site_id': 'field_ref'}
    ) }} as known
        on known.workspace_id = mentions.workspace_id
        and known.spelling = coalesce(mentions.field_id, mentions.field_name)
    where coalesce(mentions.field_id, mentions.field_name) is not null
    group by 1, 2
)

select
    *,
    -- The name is the key, since the table of values may hold nothing else.
    case
        when {{ atlassian_datalake.is_field(chosen.sprint_field) }} then ':sprint'
        when {{ atlassian_datalake.is_field(chosen.points_field) }} then ':points'
        else lower(coalesce(field_name, field_id))
    end as field_key,
    -- An issue may have several estimates. That of the field with the lowest rank counts.
    case
        {%- for word in chosen.points_field %}
        when {{ atlassian_datalake.is_field([word]) }} then {{ loop.index }}
        {%- else %}
        when false then 0
        {%- endfor %}
    end as points_rank,
    -- The sprint fields have one history between them. Each field of points has its own.
    case
        when {{ atlassian_datalake.is_field(chosen.sprint_field) }} then ':sprint'
        else lower(coalesce(field_name, field_id))
    end as history_key,
    {{ atlassian_datalake.is_field(chosen.history) }} as is_in_history
from fields
