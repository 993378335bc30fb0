"""A transformer and a basis for opinf. They know nothing of grids, dates or files."""
