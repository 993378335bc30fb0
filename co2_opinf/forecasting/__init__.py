"""From what a user asks of a fitted model to a labelled forecast."""
