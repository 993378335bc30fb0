"""Where and when the values of a field are: grid, areas, calendar and clock."""
