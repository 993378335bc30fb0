"""From what the user calls a source to snapshots with dates."""
