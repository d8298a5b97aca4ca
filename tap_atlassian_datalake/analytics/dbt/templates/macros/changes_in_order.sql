{#
    CTEs that end in `ordered_changes`: the rows of the CTE `changes`, numbered from 1 for each
    field of each issue in `change_number`. The query must begin `with recursive`.

    Changes go by their time. An import gives many changes one time, and ids in any order. Those are
    put in the order in which each change's old value (`from_key`) is the new value (`to_key`) of
    the change before. If they form no such chain, or are more than twelve, they go by their ids.

    Each change of one instant gets a letter, so that an order is a word such as 'bca'.
#}
{% macro changes_in_order() -%}
{%- set letters = 'abcdefghijkl' -%}
{%- set field = 'workspace_id, issue_id, field_key' -%}
{%- set instant = field ~ ', created_at' -%}
by_id as (
    select
        *,
        -- Shorter ids come first, so that 9 precedes 10.
        row_number() over (
            partition by {{ field }}
            order by created_at, length(change_item_id), change_item_id, from_key, to_key
        ) as id_number
    from changes
),

with_neighbours as (
    select
        {{ instant }},
        id_number,
        from_key,
        to_key,
        min(id_number) over (partition by {{ instant }}) as first_number,
        max(id_number) over (partition by {{ instant }}) as last_number,
        lag(to_key) over (partition by {{ field }} order by id_number) as key_before,
        coalesce(
            lead(from_key) over (partition by {{ field }} order by id_number), present_key
        ) as key_after
    from by_id
),

lettered as (
    select *, substr('{{ letters }}', cast(id_number - first_number + 1 as integer), 1) as letter
    from with_neighbours
    where last_number - first_number + 1 between 2 and {{ letters | length }}
),

tied_changes as (
    select
        {{ instant }},
        id_number,
        first_number,
        last_number - first_number + 1 as change_count,
        letter,
        from_key,
        to_key,
        -- Equal changes keep their order, or the search would try every permutation of them.
        lag(letter) over (
            partition by {{ instant }}, from_key, to_key order by id_number
        ) as letter_of_equal,
        max(case when id_number = first_number then key_before end)
            over (partition by {{ instant }}) as key_before_instant,
        max(case when id_number = last_number then key_after end)
            over (partition by {{ instant }}) as key_after_instant
    from lettered
),

chains as (
    select
        {{ instant }},
        change_count,
        key_after_instant,
        case when from_key = key_before_instant then 1 else 0 end as fits_before,
        cast(letter as {{ dbt.type_string() }}) as word,
        to_key
    from tied_changes
    where letter_of_equal is null

    union all

    select
        chains.workspace_id,
        chains.issue_id,
        chains.field_key,
        chains.created_at,
        chains.change_count,
        chains.key_after_instant,
        chains.fits_before,
        chains.word || following_changes.letter,
        following_changes.to_key
    from chains
    inner join tied_changes as following_changes
        on following_changes.workspace_id = chains.workspace_id
        and following_changes.issue_id = chains.issue_id
        and following_changes.field_key = chains.field_key
        and following_changes.created_at = chains.created_at
        and following_changes.from_key = chains.to_key
    where {{ dbt.position('following_changes.letter', 'chains.word') | trim }} = 0
        and coalesce({{ dbt.position('following_changes.letter_of_equal', 'chains.word') | trim }}, 1) > 0
),

whole_chains as (
    select
        {{ instant }},
        word,
        -- A chain that returns to its first value could begin anywhere. Its neighbours decide.
        row_number() over (
            partition by {{ instant }}
            order by case when to_key = key_after_instant then 0 else 1 end, fits_before desc, word
        ) as place
    from chains
    where length(word) = change_count
),

renumbered as (
    select
        {{ field }},
        id_number,
        first_number - 1 + {{ dbt.position('letter', 'word') | trim }} as chain_number
    from tied_changes
    inner join whole_chains using ({{ instant }})
    where place = 1
),

ordered_changes as (
    select by_id.*, coalesce(renumbered.chain_number, by_id.id_number) as change_number
    from by_id
    left join renumbered
        on renumbered.workspace_id = by_id.workspace_id
        and renumbered.issue_id = by_id.issue_id
        and renumbered.field_key = by_id.field_key
        and renumbered.id_number = by_id.id_number
)
{%- endmacro %}
