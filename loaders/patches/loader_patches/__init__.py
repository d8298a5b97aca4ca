"""Fixes to public loaders. Each module is written for the version that its set-up pins."""
