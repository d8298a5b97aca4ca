models:
- name: goal_hierarchy
  description: >-
    One row for each goal, with its place under a top goal. A goal whose parent is not in the share
    is a top goal.
  columns:
  - name: workspace_id
    description: The site. Two sites can use the same ids, so join on this too.
  - name: goal_id
    description: The goal's id.
  - name: goal_key
    description: The goal's key.
  - name: goal_name
    description: The goal's name.
  - name: status
    description: The goal's status, in the share's words.
  - name: owner_account_id
    description: The account that owns the goal.
  - name: owner_name
    description: The name of that account.
  - name: parent_goal_id
    description: The id of the goal that this one serves.
  - name: root_goal_id
    description: The id of the top goal above it, or its own if it is one.
  - name: depth
    description: The number of goals above it.
  - name: path
    description: The names from the top goal down to this one, joined by ` > `.
  - name: has_cycle
    description: >-
      Whether following its parents leads into a cycle. If so, it has no root, depth or path.
