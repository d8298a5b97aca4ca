{{ config(materialized='view') }}

select
    field_values.workspace_id,
    field_values.issue_id,
    fields.field_id,
    fields.field_ref,
    fields.field_name,
    fields.field_key,
    fields.history_key,
    fields.points_rank,
    fields.is_in_history,
    coalesce(options.name, field_values.string_value) as string_value,
    case when options.spelling is null then field_values.number_value end as number_value,
    options.option_id
from {{ ref('atlassian_datalake', 'int_field_value') }} as field_values
left join {{ ref('atlassian_datalake', 'step_fields') }} as fields
    on fields.workspace_id = field_values.workspace_id
    and fields.spelling = coalesce(field_values.field_id, field_values.field_name)
left join {{ ref('atlassian_datalake', 'step_options') }} as options
    on options.workspace_id = field_values.workspace_id
    and options.field_key = fields.history_key
    and options.spelling = field_values.string_value
