with issues as (
    select * from {{ ref('atlassian_datalake', 'step_issues') }}
)

select
    workspace_id,
    issue_id,
    cast('issue_type' as {{ dbt.type_string() }}) as slice_by,
    issue_type as slice_value
from issues
{%- for name, field in atlassian_datalake.role_values().text_columns.items() %}

union all

select distinct issues.workspace_id, issues.issue_id, '{{ name }}', chosen.as_text
from {{ ref('atlassian_datalake', 'step_chosen_values') }} as chosen
inner join issues on issues.workspace_id = chosen.workspace_id and issues.issue_id = chosen.issue_id
where chosen.as_text is not null and {{ atlassian_datalake.is_field([field]) }}
{%- endfor %}
