models:
- name: issue_hierarchy
  description: >-
    One row for each issue, with its place under a top issue and the progress of all that is under
    it. An issue whose parent is not in the share is a top issue.
  columns:
  - name: workspace_id
    description: The site. Two sites can use the same ids, so join on this too.
  - name: issue_id
    description: The issue's id.
  - name: issue_key
    description: The issue's key, such as WEB-1.
  - name: summary
    description: The issue's title.
  - name: project_id
    description: The project that the issue is in now.
  - name: project_key
    description: The project's key, such as WEB.
  - name: project_name
    description: The project's name.
  - name: issue_type
    description: The name of the issue's type.
  - name: is_epic
    description: Whether `values.epic_type` in roles.yml lists that name.
  - name: status_category
    description: >-
      `to_do`, `in_progress` or `done`.
  - name: parent_issue_id
    description: The id of the issue's parent, such as its epic.
  - name: root_issue_id
    description: The id of the top issue above it, or its own if it is one.
  - name: depth
    description: The number of issues above it.
  - name: has_cycle
    description: >-
      Whether following its parents leads into a cycle. If so, it has no root, depth or counts.
  - name: descendants
    description: The issues under it, at any depth and in any project.
  - name: done_descendants
    description: Those of them that are done, whatever their resolution.
  - name: descendant_points
    description: The sum of their estimates, without the issue's own. Null if none has one.
  - name: done_descendant_points
    description: The part of that sum that is done.
