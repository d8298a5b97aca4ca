-- A repeated issue would be counted twice in every mart, so this failure keeps them from building.
select workspace_id, issue_id
from {{ ref('atlassian_datalake', 'int_issue') }}
group by workspace_id, issue_id
having count(*) > 1 or issue_id is null
