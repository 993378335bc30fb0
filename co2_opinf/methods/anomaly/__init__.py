"""Trend and cycle for each cell, with Operator Inference models of what is left."""
