"""Operator Inference forecasts of global CO2 and other gridded climate fields."""

__version__ = "0.1.0"
