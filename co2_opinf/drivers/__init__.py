"""What drives a field besides its own past: forcing and predictors, matched to it by date."""
