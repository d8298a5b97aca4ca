models:
- name: projects
  description: One row for each project.
  columns:
  - name: workspace_id
    description: The site. Two sites can use the same ids, so join on this too.
  - name: project_id
    description: The project's id.
  - name: project_key
    description: The project's key, such as WEB.
  - name: project_name
    description: The project's name.
  - name: lead_account_id
    description: The account that leads the project.
  - name: lead_name
    description: The name of that account.
  - name: created_at
    description: When the project was created, in UTC.
