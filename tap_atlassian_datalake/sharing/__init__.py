"""The wire: the only group that speaks HTTP or imports delta-sharing."""
