{{ config(severity='warn') }}

-- Issues on these sites have moved, but no change matches `values.status_field` in roles.yml.
select distinct workspace_id
from {{ ref('atlassian_datalake', 'step_issues') }}
where status_category <> 'to_do'
    and workspace_id not in (
        select distinct workspace_id from {{ ref('atlassian_datalake', 'step_status_changes') }}
    )
