{#
    A CTE with each `day` or `week`, from a project's first in `events` to the last of any project.
    It stops at today, so that one date far in the future adds no rows up to it.
#}
{% macro calendar(events, unit) -%}
calendar as (
    select workspace_id, project_id, series.{{ unit }}
    from (
        select
            workspace_id,
            project_id,
            cast(min({{ unit }}) as timestamp) as first_at,
            cast(max(max({{ unit }})) over () as timestamp) as last_at
        from {{ events }}
        group by workspace_id, project_id
    ) as spans
    cross join generate_series(
        first_at,
        least(last_at, timestamp '{{ run_started_at.strftime("%Y-%m-%d") }}'),
        interval '1 {{ unit }}'
    ) as series ({{ unit }})
)
{%- endmacro %}
