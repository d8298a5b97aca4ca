"""A shared file becomes Arrow batches in the table's schema."""
