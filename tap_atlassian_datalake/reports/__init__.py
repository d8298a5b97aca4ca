"""What a run or a command tells a person: progress, summaries, tables of findings."""
