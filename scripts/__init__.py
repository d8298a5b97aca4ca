"""Scripts that maintain this repository's files."""
