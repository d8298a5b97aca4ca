"""What to read and what to send."""
