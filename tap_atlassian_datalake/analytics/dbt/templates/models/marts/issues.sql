{%- set chosen = atlassian_datalake.role_values() -%}
{%- set column = atlassian_datalake.model_column -%}
{%- set is_field = atlassian_datalake.is_field -%}
with chosen_values as (
    select
        *,
        min(case when as_number is not null then points_rank end)
            over (partition by workspace_id, issue_id) as lowest_rank
    from {{ ref('atlassian_datalake', 'step_chosen_values') }}
),

field_columns as (
    select
        workspace_id,
        issue_id,
        max(case when points_rank = lowest_rank then as_number end) as story_points
        {%- for name, field in chosen.text_columns.items() %},
        nullif({{ dbt.listagg(
            'case when %s then as_text end' % is_field([field]), "', '", 'order by as_text'
        ) | trim }}, '') as chosen_{{ loop.index }}_text
        {%- endfor %}
        {%- for name, field in chosen.number_columns.items() %},
        max(case when {{ is_field([field]) }} then as_number end) as chosen_{{ loop.index }}_number
        {%- endfor %}
    from chosen_values
    group by workspace_id, issue_id
)

select
    issues.workspace_id,
    issues.issue_id,
    issues.issue_key,
    issues.summary,
    issues.project_id,
    issues.project_key,
    issues.project_name,
    issues.status_id,
    issues.status,
    issues.status_category,
    issues.issue_type,
    issues.priority,
    issues.assignee_account_id,
    issues.assignee_name,
    issues.parent_issue_id,
    issues.created_at,
    issues.resolved_at,
    issues.resolution,
    issues.is_subtask,
    field_columns.story_points
    {%- for name in chosen.text_columns %},
    field_columns.chosen_{{ loop.index }}_text as {{ column(name) }}
    {%- endfor %}
    {%- for name in chosen.number_columns %},
    field_columns.chosen_{{ loop.index }}_number as {{ column(name) }}
    {%- endfor %}
from {{ ref('atlassian_datalake', 'step_issues') }} as issues
left join field_columns
    on field_columns.workspace_id = issues.workspace_id and field_columns.issue_id = issues.issue_id
