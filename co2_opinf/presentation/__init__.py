"""Results for people: the summary, the figures and the report."""
