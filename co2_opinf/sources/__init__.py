"""Where data comes from: the OCO-2 archive, the synthetic record, and files on disk."""
