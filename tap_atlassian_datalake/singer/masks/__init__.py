"""The setting `masks`, which hashes, redacts or erases columns in every table that it matches."""
