with moves as (
    select
        workspace_id,
        issue_id,
        from_value,
        to_value,
        author_account_id,
        created_at,
        -- Moves at one instant go by their ids. Shorter ids come first, so that 9 precedes 10.
        row_number() over (
            partition by workspace_id, issue_id
            order by created_at, length(change_item_id), change_item_id collate "C"
        ) as move_number
    from {{ ref('atlassian_datalake', 'int_change') }}
),

issues as (
    select workspace_id, issue_id, issue_key, project_id, status_id, created_at
    from {{ ref('atlassian_datalake', 'int_issue') }}
),

periods as (
    -- The change log has no entry for the status in which an issue was created.
    select
        workspace_id,
        issue_id,
        issues.issue_key,
        issues.project_id,
        1 as period_number,
        case when move_number is null then issues.status_id else from_value end as status_id,
        cast(null as text) as author_account_id,
        -- An imported issue can be younger than its history.
        least(issues.created_at, first_moves.created_at) as entered_at
    from issues
    left join (select * from moves where move_number = 1) as first_moves
        using (workspace_id, issue_id)

    union all

    select
        workspace_id,
        issue_id,
        issues.issue_key,
        issues.project_id,
        moves.move_number + 1,
        moves.to_value,
        moves.author_account_id,
        moves.created_at
    from moves
    inner join issues using (workspace_id, issue_id)
),

history as (
    select
        workspace_id,
        issue_id,
        issue_key,
        project_id,
        period_number,
        status_id,
        status.name as status,
        status.status_category,
        lag(status.name) over in_order as previous_status,
        lag(status.status_category) over in_order as previous_status_category,
        author_account_id,
        entered_at,
        lead(entered_at) over in_order as left_at
    from periods
    left join {{ ref('atlassian_datalake', 'int_status') }} as status using (workspace_id, status_id)
    window in_order as (partition by workspace_id, issue_id order by period_number)
)

select
    *,
    {{ atlassian_datalake.days_between('entered_at', 'left_at') }} as days_in_status
from history
