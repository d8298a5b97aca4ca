"""What is built on a finished copy: the dbt project, and the dashboard of its marts."""
