"""Arrow batches become Singer messages or batch files."""
