{%- set text = dbt.type_string() -%}
{%- set field = 'workspace_id, issue_id, field_key' -%}
{%- set about_field = 'field_id, field_name, is_in_history, points_rank' -%}
with recursive issues as (
    select * from {{ ref('atlassian_datalake', 'step_issues') }}
),

fields as (
    select workspace_id, spelling, history_key as field_key, {{ about_field }}
    from {{ ref('atlassian_datalake', 'step_fields') }}
    where is_in_history or field_key in (':points', ':sprint')
),

-- The names of the ids that the log may hold.
id_names as (
    select workspace_id, field_key, spelling, name
    from {{ ref('atlassian_datalake', 'step_options') }}
    where field_key not in ('issue type', 'issuetype', 'priority', 'resolution', 'status')
    {%- for field_id, kind, model in [
        ('issuetype', 'issue_type', ref('atlassian_datalake', 'int_issue_type')),
        ('priority', 'priority', ref('atlassian_datalake', 'int_priority')),
        ('resolution', 'resolution', ref('atlassian_datalake', 'int_resolution')),
        ('status', 'status', ref('atlassian_datalake', 'int_status')),
    ] %}

    union all

    select known.workspace_id, fields.field_key, known.spelling, known.name
    from {{ atlassian_datalake.lookup(model, kind, prefer_ref=true) }} as known
    inner join fields
        on fields.workspace_id = known.workspace_id and fields.spelling = '{{ field_id }}'
    {%- endfor %}
),

changes as (
    -- `distinct`, since the share may hold one change under two keys.
    select distinct
        logged.workspace_id,
        logged.issue_id,
        fields.field_key,
        fields.field_id,
        fields.field_name,
        fields.is_in_history,
        fields.points_rank,
        logged.change_item_id,
        logged.author_account_id,
        logged.created_at,
        logged.from_string,
        logged.to_string,
        coalesce(logged.from_value, logged.from_string, '') as from_key,
        coalesce(logged.to_value, logged.to_string, '') as to_key,
        cast(null as {{ text }}) as present_key
    from {{ ref('atlassian_datalake', 'int_field_change') }} as logged
    inner join fields
        on fields.workspace_id = logged.workspace_id
        and fields.spelling = coalesce(logged.field_id, logged.field_name)
    where logged.created_at is not null
),

{{ atlassian_datalake.changes_in_order() }},

-- A field may be in both the issue table and the table of values. The lowest `preference` is used.
present_values as (
    select
        {{ field }},
        min(field_id) as field_id,
        min(field_name) as field_name,
        {{ dbt.bool_or('is_in_history') }} as is_in_history,
        min(points_rank) as points_rank,
        case
            when min(points_rank) is not null then max(as_text)
            else {{ dbt.listagg('as_text', "', '", 'order by as_text') | trim }}
        end as present_value,
        2 as preference
    from (
        select
            workspace_id, issue_id, history_key as field_key, {{ about_field }},
            coalesce(string_value, {{ atlassian_datalake.number_to_text('number_value') }}) as as_text
        from {{ ref('atlassian_datalake', 'step_field_values') }}
        where is_in_history or field_key in (':points', ':sprint')
    ) as field_values
    where as_text is not null
    group by {{ field }}
    {%- for field_id, value in [
        ('assignee', 'coalesce(issues.assignee_name, issues.assignee_account_id)'),
        ('issuetype', 'issues.issue_type'),
        ('priority', 'issues.priority'),
        ('resolution', 'issues.resolution'),
        ('status', 'issues.status'),
    ] %}

    union all

    select
        issues.workspace_id, issues.issue_id, fields.field_key, fields.field_id, fields.field_name,
        fields.is_in_history, fields.points_rank, {{ value }}, 1
    from issues
    inner join fields
        on fields.workspace_id = issues.workspace_id and fields.spelling = '{{ field_id }}'
    where {{ value }} is not null
    {%- endfor %}

    union all

    select
        workspace_id, issue_id, ':sprint', 'sprint', null,
        {{ atlassian_datalake.is_one_of("'sprint'", atlassian_datalake.role_values().history) }},
        null, sprint_id, 3
    from issues
    where sprint_id is not null
),

-- The log has no entry for a field's first value. It is the old value of the first change, or the
-- present value if there was no change.
first_values as (
    select
        *,
        row_number() over (partition by {{ field }} order by preference) as place,
        count(case when points_rank is not null then first_change_at end)
            over (partition by workspace_id, issue_id) as logged_estimates
    from (
        select
            {{ field }}, {{ about_field }},
            from_key as value_key, from_string as value_text, created_at as first_change_at,
            0 as preference
        from ordered_changes
        where change_number = 1

        union all

        select
            {{ field }}, {{ about_field }},
            present_value, present_value, null, preference
        from present_values
    ) as candidates
),

periods as (
    select
        {{ field }}, {{ about_field }},
        1 as period_number,
        value_key,
        value_text,
        cast(null as {{ text }}) as previous_key,
        cast(null as {{ text }}) as author_account_id,
        first_change_at as changed_at
    from first_values
    where place = 1
        -- An estimate with no field id may be the present value of a field that the log has by its id.
        and not (points_rank is not null and field_id is null and preference > 0 and logged_estimates > 0)

    union all

    select
        {{ field }}, {{ about_field }},
        change_number + 1, to_key, to_string, from_key, author_account_id, created_at
    from ordered_changes
),

named_periods as (
    select
        periods.*,
        coalesce(
            periods.value_text, id_names.name, accounts.name, nullif(periods.value_key, '')
        ) as string_value,
        case
            when periods.period_number > 1 then periods.changed_at
            -- An imported issue can be younger than its history.
            when periods.changed_at < issues.created_at then periods.changed_at
            else coalesce(issues.created_at, periods.changed_at)
        end as entered_at
    from periods
    inner join issues
        on issues.workspace_id = periods.workspace_id and issues.issue_id = periods.issue_id
    left join id_names
        on id_names.workspace_id = periods.workspace_id
        and id_names.field_key = periods.field_key
        and id_names.spelling = periods.value_key
    left join {{ ref('atlassian_datalake', 'int_account') }} as accounts
        on accounts.account_id = periods.value_key and periods.field_key = 'assignee'
)

{%- set in_order = 'over (partition by workspace_id, issue_id, named_periods.field_key order by period_number)' %}

select
    workspace_id,
    issue_id,
    case when points_rank is null then field_key else ':points' end as field_key,
    {{ about_field }},
    period_number,
    value_key,
    string_value,
    case
        when points_rank is null then {{ atlassian_datalake.text_to_number('string_value') }}
        else {{ atlassian_datalake.typed_number('string_value') }}
    end as number_value,
    author_account_id,
    entered_at,
    lead(entered_at) {{ in_order }} as left_at,
    coalesce(previous_key = lag(value_key) {{ in_order }}, true) as follows_previous
from named_periods
