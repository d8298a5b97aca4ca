{%- set never = atlassian_datalake.timestamp_literal('9999-01-01 00:00:00') -%}
{%- set moments = {'start_estimates': 'joined_at', 'end_estimates': 'judged_at'} -%}
{%- set member = 'members.workspace_id, members.sprint_id, members.issue_id' -%}
with stays as (
    select workspace_id, issue_id, sprint_id, entered_at, coalesce(left_at, {{ never }}) as left_at
    from {{ ref('atlassian_datalake', 'step_sprint_stays') }}
),

-- `distinct` keeps PostgreSQL from first joining every stay to every sprint of its site.
sprints as (
    select distinct
        workspace_id,
        sprint_id,
        sprint_name,
        state,
        started_at,
        coalesce(completed_at, {{ never }}) as ends_at
    from {{ ref('atlassian_datalake', 'step_sprints') }}
),

spans as (
    select
        sprints.workspace_id,
        sprints.sprint_id,
        stays.issue_id,
        sprints.sprint_name,
        sprints.state,
        sprints.started_at,
        sprints.ends_at,
        min(stays.entered_at) as entered_at,
        max(stays.left_at) as left_at
    from stays
    inner join sprints
        on sprints.workspace_id = stays.workspace_id and sprints.sprint_id = stays.sprint_id
    where stays.entered_at < sprints.ends_at and stays.left_at > sprints.started_at
    group by 1, 2, 3, 4, 5, 6, 7
),

-- An issue is judged as it stood when it left the sprint, or when the sprint was completed.
members as (
    select
        *,
        greatest(entered_at, started_at) as joined_at,
        least(left_at, ends_at) as judged_at,
        left_at < ends_at as is_removed
    from spans
),

outcomes as (
    select
        {{ member }},
        max(case
            when history.left_at is null or history.left_at > members.judged_at
                then history.status_category
        end) as final_category,
        max(case
            when history.status_category = 'done'
                and history.previous_status_category is distinct from 'done'
                then history.entered_at
        end) as last_done_at
    from members
    left join {{ ref('atlassian_datalake', 'status_history') }} as history
        on history.workspace_id = members.workspace_id
        and history.issue_id = members.issue_id
        and history.entered_at <= members.judged_at
    group by 1, 2, 3
),

{%- for name, moment in moments.items() %}

{{ name }} as (
    select
        {{ member }},
        points.number_value,
        row_number() over (
            partition by {{ member }} order by points.points_rank, points.number_value desc
        ) as place
    from members
    inner join {{ ref('atlassian_datalake', 'step_field_periods') }} as points
        on points.workspace_id = members.workspace_id and points.issue_id = members.issue_id
    where points.field_key = ':points'
        and points.number_value is not null
        and points.entered_at <= members.{{ moment }}
        and (points.left_at is null or points.left_at > members.{{ moment }})
),
{%- endfor %}

judged as (
    select
        {{ member }},
        members.sprint_name,
        members.started_at,
        members.joined_at,
        case when members.is_removed then members.left_at end as removed_at,
        members.entered_at <= members.started_at as is_committed,
        members.is_removed,
        coalesce(
            not members.is_removed
                and outcomes.final_category = 'done'
                and outcomes.last_done_at >= members.joined_at,
            false
        ) as is_done_here,
        outcomes.last_done_at,
        not members.is_removed
            and members.state = 'closed'
            and coalesce(outcomes.final_category, '') <> 'done' as is_carried_over,
        start_estimates.number_value as points_at_start,
        end_estimates.number_value as points_at_end
    from members
    {%- for other in ['outcomes'] + moments | list %}
    left join {{ other }}
        on {{ other }}.workspace_id = members.workspace_id
        and {{ other }}.sprint_id = members.sprint_id
        and {{ other }}.issue_id = members.issue_id
        {{ 'and %s.place = 1' % other if other in moments }}
    {%- endfor %}
)

select
    judged.workspace_id,
    judged.sprint_id,
    judged.sprint_name,
    judged.issue_id,
    issues.issue_key,
    issues.project_id,
    issues.issue_type,
    issues.is_subtask,
    judged.joined_at,
    judged.removed_at,
    judged.is_committed,
    not judged.is_committed as is_added,
    judged.is_removed,
    -- Sprints may overlap. Of those that an issue was in when it became done, the last it joined counts.
    judged.is_done_here and row_number() over (
        partition by judged.workspace_id, judged.issue_id, judged.is_done_here, judged.last_done_at
        order by judged.joined_at desc, judged.started_at desc, judged.sprint_id
    ) = 1 as is_completed,
    judged.is_carried_over,
    count(case when judged.is_carried_over then 1 end) over (
        partition by judged.workspace_id, judged.issue_id
        order by judged.started_at, judged.sprint_id
        rows unbounded preceding
    ) as times_carried_over,
    judged.points_at_start,
    judged.points_at_end
from judged
inner join {{ ref('atlassian_datalake', 'step_issues') }} as issues
    on issues.workspace_id = judged.workspace_id and issues.issue_id = judged.issue_id
