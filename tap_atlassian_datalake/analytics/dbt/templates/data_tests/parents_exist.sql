{{ config(severity='warn') }}

-- The parents of these issues are not in the copy or form a cycle, so no epic's progress counts them.
select workspace_id, issue_id, issue_key, parent_issue_id
from {{ ref('atlassian_datalake', 'issue_hierarchy') }}
where has_cycle or (depth = 0 and parent_issue_id is not null)
