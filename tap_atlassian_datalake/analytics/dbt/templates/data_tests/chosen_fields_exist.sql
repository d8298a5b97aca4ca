{{ config(severity='warn') }}

-- roles.yml lists these under `fields`, but no field has such an id or name.
{%- for word in atlassian_datalake.role_values().expected_fields %}
select {{ atlassian_datalake.sql_string(word) }} as field
from (
    select count(*) as found
    from {{ ref('atlassian_datalake', 'step_fields') }}
    where {{ atlassian_datalake.is_field([word]) }}
) as counted
where found = 0
union all
{%- endfor %}
select spelling from {{ ref('atlassian_datalake', 'step_fields') }} where false
