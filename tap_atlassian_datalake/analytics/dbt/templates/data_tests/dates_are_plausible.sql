{{ config(severity='warn') }}

{%- set tomorrow = run_started_at + modules.datetime.timedelta(days=1) %}

-- A time is missing, before `atlassian_first_day`, or in the future.
select workspace_id, issue_id, entered_at
from {{ ref('atlassian_datalake', 'status_history') }}
where entered_at is null
    or entered_at < {{ atlassian_datalake.timestamp_literal(atlassian_datalake.first_day()) }}
    or entered_at > {{ atlassian_datalake.timestamp_literal(tomorrow) }}

union all

select workspace_id, issue_id, created_at
from {{ ref('atlassian_datalake', 'int_field_change') }}
where created_at is null
