"""Scores of any method against data that it has not seen."""
