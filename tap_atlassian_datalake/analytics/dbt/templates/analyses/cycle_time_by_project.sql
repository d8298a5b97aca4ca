select
    project_name as project,
    count(*) as issues_done,
    {%- for name, percent in [('median_days', 50), ('p85_days', 85)] %}
    {%- if target.type == 'bigquery' %}
    round(approx_quantiles(cycle_days, 100)[offset({{ percent }})], 1) as {{ name }},
    {%- else %}
    cast(
        percentile_cont({{ percent / 100 }}) within group (order by cycle_days) as numeric(9, 1)
    ) as {{ name }},
    {%- endif %}
    {%- endfor %}
    count(case when times_reopened > 0 then 1 end) as reopened
from {{ ref('atlassian_datalake', 'cycle_times') }}
group by workspace_id, project_id, project_name
order by project_name
