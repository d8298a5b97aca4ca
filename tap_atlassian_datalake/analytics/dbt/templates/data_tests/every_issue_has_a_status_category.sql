{{ config(severity='warn') }}

-- The status is unknown, or its name is shared by statuses of different categories.
select distinct workspace_id, status_id, status
from {{ ref('atlassian_datalake', 'issues') }}
where status_category is null
