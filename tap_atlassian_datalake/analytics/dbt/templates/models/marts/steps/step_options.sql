with fields as (
    select * from {{ ref('atlassian_datalake', 'step_fields') }}
),

options as (
    {%- for id in ['option_id', 'option_ref'] %}
    select workspace_id, field_id, {{ id }} as spelling, option_id, name
    from {{ ref('atlassian_datalake', 'int_option') }}
    where {{ id }} is not null
    {{ 'union all' if not loop.last }}
    {%- endfor %}
),

-- Where options do not name their field, a field has options only if each of its values is one.
-- Otherwise an estimate of 5 would be read as the option whose id is 5.
values_in_use as (
    select distinct
        workspace_id, coalesce(field_id, field_name) as field_spelling, string_value as spelling
    from {{ ref('atlassian_datalake', 'int_field_value') }}
    where string_value is not null and exists (select 1 from options where options.field_id is null)
),

matched_values as (
    select
        values_in_use.*,
        options.option_id,
        options.name,
        count(case when options.spelling is null then 1 end) over (
            partition by values_in_use.workspace_id, values_in_use.field_spelling
        ) as other_values
    from values_in_use
    left join options
        on options.workspace_id = values_in_use.workspace_id
        and options.spelling = values_in_use.spelling
        and options.field_id is null
),

options_of_fields as (
    select workspace_id, field_id as field_spelling, spelling, option_id, name from options
    union all
    select workspace_id, field_spelling, spelling, option_id, name from matched_values
    where other_values = 0
)

select
    fields.workspace_id,
    fields.history_key as field_key,
    options_of_fields.spelling,
    min(options_of_fields.option_id) as option_id,
    min(options_of_fields.name) as name
from options_of_fields
inner join fields
    on fields.workspace_id = options_of_fields.workspace_id
    and fields.spelling = options_of_fields.field_spelling
group by 1, 2, 3
