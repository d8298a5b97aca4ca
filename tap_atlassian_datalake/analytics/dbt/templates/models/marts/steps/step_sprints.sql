{{ config(materialized='view') }}

{%- set now = atlassian_datalake.timestamp_literal(run_started_at) %}

with sprints as (
    select
        *,
        case
            when lower(state) in ('future', 'active', 'closed') then lower(state)
            when completed_at is not null then 'closed'
            when start_at is null or start_at > {{ now }} then 'future'
            when end_at <= {{ now }} then 'closed'
            else 'active'
        end as known_state
    from {{ ref('atlassian_datalake', 'int_sprint') }}
)

select
    workspace_id,
    sprint_id,
    name as sprint_name,
    project_id,
    known_state as state,
    case when known_state <> 'future' then start_at end as started_at,
    end_at as planned_end_at,
    case when known_state = 'closed' then coalesce(completed_at, end_at) end as completed_at
from sprints
