with sprint_lists as (
    select
        workspace_id,
        issue_id,
        -- Jira writes `12, 13`. This reads a JSON array too.
        replace(replace(replace(value_key, '[', ''), ']', ''), '"', '') as sprint_list,
        entered_at,
        left_at
    from {{ ref('atlassian_datalake', 'step_field_periods') }}
    where field_key = ':sprint'
),

stays as (
    {{ atlassian_datalake.split_rows('sprint_lists', 'sprint_list') }}
)

select
    stays.workspace_id,
    stays.issue_id,
    trim(stays.list_item) as spelling,
    known.sprint_id,
    stays.entered_at,
    stays.left_at
from stays
left join {{ atlassian_datalake.lookup(
    ref('atlassian_datalake', 'int_sprint'), 'sprint', prefer_ref=true
) }} as known
    on known.workspace_id = stays.workspace_id and known.spelling = trim(stays.list_item)
where trim(stays.list_item) <> ''
