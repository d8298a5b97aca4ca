{#
    A CTE with each `day` or `week`, from a project's first in `events` to the last of any project.
    It lies between `first_day` and today, so that one wrong date cannot add centuries of rows.
#}
{% macro calendar(events, unit) -%}
{%- set first = atlassian_datalake.first_day() -%}
{%- set step = 7 if unit == 'week' else 1 -%}
{%- set start = first + modules.datetime.timedelta(days=-first.weekday() % step) -%}
{%- set count = [(run_started_at.date() - start).days // step + 1, 1] | max -%}
calendar_numbers as (
    {{ dbt.generate_series(count) }}
),

calendar_dates as (
    select cast({{ dbt.dateadd(
        'day', '(cast(generated_number as integer) - 1) * %d' % step, "cast('%s' as date)" % start
    ) | trim }} as date) as calendar_date
    from calendar_numbers
),

calendar_spans as (
    select
        workspace_id,
        project_id,
        min(case when {{ unit }} >= cast('{{ first }}' as date) then {{ unit }} end) as first_date,
        max(max({{ unit }})) over () as last_date
    from {{ events }}
    group by workspace_id, project_id
),

calendar as (
    select workspace_id, project_id, calendar_date as {{ unit }}
    from calendar_spans
    cross join calendar_dates
    where calendar_date between coalesce(first_date, last_date) and last_date
)
{%- endmacro %}
