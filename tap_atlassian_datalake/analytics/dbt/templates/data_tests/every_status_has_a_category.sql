{{ config(severity='warn') }}

-- Cycle times and the backlog pass over these. Check `status` and `values` in roles.yml.
select distinct workspace_id, status_id, status
from {{ ref('atlassian_datalake', 'status_history') }}
where status_category is null
