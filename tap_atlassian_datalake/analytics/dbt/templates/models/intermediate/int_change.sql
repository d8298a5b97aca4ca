{%- set words = atlassian_datalake.role_values().status_field -%}
select changes.*
from {{ ref('atlassian_datalake', 'int_field_change') }} as changes
left join {{ ref('atlassian_datalake', 'int_field') }} as fields
    on fields.workspace_id = changes.workspace_id and fields.field_id = changes.field_id
-- By the field's name only if the change has no id, since a custom field can be named Status too.
where {{ atlassian_datalake.is_one_of('coalesce(changes.field_id, changes.field_name)', words) }}
    or {{ atlassian_datalake.is_one_of('fields.field_ref', words) }}
