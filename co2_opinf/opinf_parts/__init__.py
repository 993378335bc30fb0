"""A transformer, basis, model and solver for opinf. They know nothing of grids, dates or files."""
