{{ config(severity='warn') }}

-- These estimates or chosen numbers cannot be read as numbers, and count as empty.
select workspace_id, issue_id, field_name, as_text
from {{ ref('atlassian_datalake', 'step_chosen_values') }}
where as_text is not null
    and as_number is null
    and (
        points_rank is not null
        or {{ atlassian_datalake.is_field(atlassian_datalake.role_values().number_columns.values() | list) }}
    )
