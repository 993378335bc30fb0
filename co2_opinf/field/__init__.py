"""Between a gridded field and a (time, cell) matrix: the only part that knows layouts and dates."""
