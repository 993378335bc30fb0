"""The forecasting methods, behind the one small interface of `forecaster`."""
