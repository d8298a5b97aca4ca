with recursive statuses as {{ atlassian_datalake.lookup(
    ref('atlassian_datalake', 'int_status'),
    'status',
    {'status_category': 'status_category'},
    prefer_ref=true,
) }},

changes as (
    -- `distinct`, since the share may hold one change under two keys.
    select distinct
        logged.workspace_id,
        logged.issue_id,
        'status' as field_key,
        logged.change_item_id,
        logged.author_account_id,
        logged.created_at,
        {%- for side in ['from', 'to'] %}
        coalesce({{ side }}_statuses.status_id, logged.{{ side }}_value) as {{ side }}_status_id,
        coalesce({{ side }}_statuses.name, logged.{{ side }}_string) as {{ side }}_status,
        {{ side }}_statuses.status_category as {{ side }}_category,
        -- Statuses are compared by name, which is all that some issue tables hold.
        coalesce(
            {{ side }}_statuses.name, logged.{{ side }}_value, logged.{{ side }}_string, ''
        ) as {{ side }}_key,
        {%- endfor %}
        coalesce(issues.status, issues.status_id) as present_key,
        issues.updated_at as issue_updated_at
    from {{ ref('atlassian_datalake', 'int_change') }} as logged
    inner join {{ ref('atlassian_datalake', 'step_issues') }} as issues
        on issues.workspace_id = logged.workspace_id and issues.issue_id = logged.issue_id
    {%- for side in ['from', 'to'] %}
    left join statuses as {{ side }}_statuses
        on {{ side }}_statuses.workspace_id = logged.workspace_id
        and {{ side }}_statuses.spelling = coalesce(logged.{{ side }}_value, logged.{{ side }}_string)
    {%- endfor %}
    where logged.created_at is not null
),

{{ atlassian_datalake.changes_in_order() }}

select
    workspace_id,
    issue_id,
    change_number,
    author_account_id,
    created_at,
    from_status_id,
    from_status,
    from_category,
    to_status_id,
    to_status,
    to_category,
    change_number = max(change_number) over (partition by workspace_id, issue_id) as is_last,
    coalesce(
        from_key = lag(to_key) over (partition by workspace_id, issue_id order by change_number),
        true
    ) as follows_previous,
    coalesce(to_key = present_key, false) as leads_to_present_status,
    issue_updated_at
from ordered_changes
