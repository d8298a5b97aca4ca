{%- set chosen = atlassian_datalake.role_values() -%}
select
    workspace_id,
    issue_id,
    field_id,
    field_ref,
    field_name,
    points_rank,
    coalesce(number_value, {{ atlassian_datalake.typed_number('string_value') }}) as as_number,
    coalesce(string_value, {{ atlassian_datalake.number_to_text('number_value') }}) as as_text
from {{ ref('atlassian_datalake', 'step_field_values') }}
where points_rank is not null or {{ atlassian_datalake.is_field(
    chosen.text_columns.values() | list + chosen.number_columns.values() | list
) }}
