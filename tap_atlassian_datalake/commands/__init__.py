"""The commands that look at the share or the copy, such as `--plan` and `--verify`."""
