{{ atlassian_datalake.test_unique_key(
    ref('atlassian_datalake', 'projects'), ['workspace_id', 'project_id']
) }}
