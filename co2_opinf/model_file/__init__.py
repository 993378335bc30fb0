"""The model file: one flat netCDF, with no pickle."""
