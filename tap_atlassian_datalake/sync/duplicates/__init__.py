"""Finds keys that occur more than once in a snapshot, so that only the newest row is sent."""
