"""Train on the first part of a record, and judge on the rest."""
