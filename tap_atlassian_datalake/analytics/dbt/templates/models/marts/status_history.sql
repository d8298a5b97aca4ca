{%- set text = dbt.type_string() -%}
{%- set now = atlassian_datalake.timestamp_literal(run_started_at) -%}
{%- set is_resolved_later = "issues.status_category = 'done' and issues.resolved_at >= changes.created_at" -%}
with changes as (
    select * from {{ ref('atlassian_datalake', 'step_status_changes') }}
),

issues as (
    select * from {{ ref('atlassian_datalake', 'step_issues') }}
),

-- When the issue table was last current, as far as the share tells.
issue_table as (
    select coalesce(
        (select max(updated_at) from issues where updated_at <= {{ now }}),
        (select max(created_at) from changes where created_at <= {{ now }})
    ) as as_of
),

-- The change log has no entry for the status in which an issue was created.
first_statuses as (
    select
        issues.workspace_id,
        issues.issue_id,
        {%- for column, logged in [
            ('status_id', 'from_status_id'), ('status', 'from_status'), ('status_category', 'from_category')
        ] %}
        case
            when changes.issue_id is null then issues.{{ column }} else changes.{{ logged }}
        end as {{ column }},
        {%- endfor %}
        -- An imported issue can be younger than its history.
        case
            when issues.created_at is null or changes.created_at < issues.created_at
                then changes.created_at
            else issues.created_at
        end as created_at,
        changes.created_at as first_change_at,
        issues.resolved_at
    from issues
    left join changes
        on changes.workspace_id = issues.workspace_id
        and changes.issue_id = issues.issue_id
        and changes.change_number = 1
),

-- `known_from` is when the first status that the share tells of began.
beginnings as (
    select
        *,
        case
            -- The log begins with a change from no status.
            when status_id is null and status is null and first_change_at is not null
                then first_change_at
            -- The issue is done from the start, but was resolved later: the log has lost that.
            when status_category = 'done'
                and resolved_at > created_at
                and resolved_at <= coalesce(first_change_at, resolved_at)
                then resolved_at
            else created_at
        end as known_from
    from first_statuses
),

periods as (
    select
        workspace_id,
        issue_id,
        -1 as place,
        cast(null as {{ text }}) as status_id,
        cast(null as {{ text }}) as status,
        'to_do' as status_category,
        cast(null as {{ text }}) as author_account_id,
        created_at as entered_at,
        true as is_inferred
    from beginnings
    where known_from > created_at

    union all

    select
        workspace_id, issue_id, 0, status_id, status, status_category, null, known_from,
        coalesce(known_from > created_at, false)
    from beginnings
    where status_id is not null or status is not null or first_change_at is null

    union all

    select
        workspace_id, issue_id, change_number, to_status_id, to_status, to_category,
        author_account_id, created_at, false
    from changes

    union all

    -- The log has lost the issue's last change, or does not have it yet.
    select
        issues.workspace_id, issues.issue_id, changes.change_number + 1, issues.status_id,
        issues.status, issues.status_category, null,
        case
            when {{ is_resolved_later }} then issues.resolved_at
            when issues.updated_at > changes.created_at then issues.updated_at
            else changes.created_at
        end,
        true
    from issues
    inner join changes
        on changes.workspace_id = issues.workspace_id and changes.issue_id = issues.issue_id
    where changes.is_last
        and issues.status_category <> coalesce(changes.to_category, '')
        and (
            {{ is_resolved_later }}
            or issues.updated_at > changes.created_at
            or {{ atlassian_datalake.days_between('changes.created_at', '(select as_of from issue_table)') }} * 24
                > {{ atlassian_datalake.lag_hours() }}
        )
),

{%- set in_order = 'over (partition by workspace_id, issue_id order by place)' %}

history as (
    select
        *,
        row_number() {{ in_order }} as period_number,
        lag(status) {{ in_order }} as previous_status,
        lag(status_category) {{ in_order }} as previous_status_category,
        lead(entered_at) {{ in_order }} as left_at
    from periods
)

select
    history.workspace_id,
    history.issue_id,
    issues.issue_key,
    issues.project_id,
    history.period_number,
    history.status_id,
    history.status,
    history.status_category,
    history.previous_status,
    history.previous_status_category,
    history.author_account_id,
    history.entered_at,
    history.left_at,
    {{ atlassian_datalake.days_between('history.entered_at', 'history.left_at') }} as days_in_status,
    history.is_inferred,
    issues.issue_type,
    issues.is_subtask,
    issues.resolution
from history
inner join issues
    on issues.workspace_id = history.workspace_id and issues.issue_id = history.issue_id
