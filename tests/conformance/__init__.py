"""The conformance story: one sequence of changes and failures, run against a real loader.

`story` has the steps, `pipeline` runs a set-up file through Meltano, and `destinations` reads what
each loader stored. `python -m tests.conformance` runs the story against a user's own loader.
"""
